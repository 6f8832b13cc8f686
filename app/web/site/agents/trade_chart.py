"""A trade on its candles: its fills, and its stop and targets as they moved."""

from collections.abc import Sequence
from decimal import Decimal

from app.engine.prices import Bar
from app.engine.times import INTERVALS_MS, MINUTE_MS, floor_ms
from app.web.formats import price
from app.web.site.agents.trade_steps import Step
from app.web.site.charts import Chart, time_labels, x_at, y_at
from app.web.site.scales import Scale

_MOST_CANDLES = 120
_LEAST_MARGIN_MS = 15 * MINUTE_MS
_Y_TICKS = 5


def chart_span(opened_ms: int, ended_ms: int, now_ms: int) -> tuple[str, int, int]:
    """The candles' interval, start and end. The time after the end shows whether a stop was only too tight."""
    margin_ms = max(_LEAST_MARGIN_MS, (ended_ms - opened_ms) // 4)
    start_ms, end_ms = opened_ms - margin_ms, max(ended_ms, min(ended_ms + 2 * margin_ms, now_ms))
    fitting = (name for name, span_ms in INTERVALS_MS.items() if end_ms - start_ms <= span_ms * _MOST_CANDLES)
    interval = next(fitting, list(INTERVALS_MS)[-1])
    return interval, floor_ms(start_ms, INTERVALS_MS[interval]), end_ms


def trade_chart(steps: Sequence[Step], bars: Sequence[Bar], ended_ms: int, last_stop: Decimal) -> Chart:
    """A fill is marked with its step's number. `last_stop` is the stop at `ended_ms`."""
    fills = [(n, step.at_ms, step.order) for n, step in enumerate(steps, 1) if step.order and step.order.fill]
    spans = list(zip(steps, [*(step.at_ms for step in steps[1:]), ended_ms], strict=True))
    stops = _stops(spans, bars, last_stop)
    prices = [stop for _, stop in stops] + [target for step in steps for target in step.targets]
    prices += [order.fill.price for _, _, order in fills if order.fill]
    prices += [end for bar in bars for end in (bar.low, bar.high)]
    times_ms = [ended_ms, *(step.at_ms for step in steps), *(at for bar in bars for at in (bar.start_ms, bar.last_ms))]
    time, scale = _padded(min(times_ms), max(times_ms), MINUTE_MS), _padded(min(prices), max(prices), 0)
    stop_line = "".join(f"H{x_at(time, at_ms)}V{y_at(scale, float(stop))}" for at_ms, stop in stops)
    target_lines = (
        f"M{x_at(time, step.at_ms)} {y_at(scale, float(target))}H{x_at(time, to_ms)}"
        for step, to_ms in spans
        for target in step.targets
    )
    shapes = [
        *_candles(bars, time, scale),
        ("line stop", f"M{x_at(time, stops[0][0])} {y_at(scale, float(stops[0][1]))}{stop_line}"),
        ("line target", "".join(target_lines)),
    ]
    marks = [
        ("exit" if order.intent == "exit" else "entry", x_at(time, at_ms) / 10, y_at(scale, float(fill.price)) / 10, n)
        for n, at_ms, order in fills
        if (fill := order.fill)
    ]
    y_labels = [(y_at(scale, tick) / 10, price(Decimal(f"{tick:.12g}"))) for tick in scale.ticks(_Y_TICKS)]
    return Chart([shape for shape in shapes if shape[1]], None, y_labels, time_labels(time), marks)


def _stops(spans: Sequence[tuple[Step, int]], bars: Sequence[Bar], last_stop: Decimal) -> list[tuple[int, Decimal]]:
    """The stop from each time on. The ledger lacks a trail's moves, so they are worked out from the candles."""
    stops: list[tuple[int, Decimal]] = []
    for (step, to_ms), before in zip(spans, [None, *(step.position for step, _ in spans)], strict=False):
        position, sign, trail = step.position, step.position.sign, step.position.plan.trail
        if before is None or position.stop != before.stop:
            stops.append((step.at_ms, position.stop))
        for bar in bars:
            best = bar.high if sign > 0 else bar.low
            if trail and step.at_ms <= bar.start_ms and bar.last_ms < to_ms and trail.is_moved_by(best, sign):
                # A traded price can lie beyond the best quote, and the stop never passed where it ended.
                stop = sign * min(sign * trail.stop_at(best, sign), sign * last_stop)
                if sign * stop > sign * stops[-1][1]:
                    stops.append((bar.last_ms, stop))
    return [*stops, (spans[-1][1], last_stop)]


def _padded(low: Decimal | int, high: Decimal | int, least: float) -> Scale:
    margin = max(float(high - low), least) * 0.05 or float(high) * 0.001
    return Scale(float(low) - margin, float(high) + margin)


def _candles(bars: Sequence[Bar], time: Scale, scale: Scale) -> list[tuple[str, str]]:
    wicks, bodies = "", {"rising": "", "falling": ""}
    for bar in bars:
        left, right = x_at(time, bar.start_ms), x_at(time, bar.last_ms)
        high, low, open_, close = (y_at(scale, float(each)) for each in (bar.high, bar.low, bar.open, bar.close))
        wicks += f"M{(left + right) / 2:g} {high}V{low}"
        inset, width, height = (right - left) * 0.15, (right - left) * 0.7, max(2, abs(open_ - close))
        body = f"M{left + inset:.1f} {min(open_, close)}h{width:.1f}v{height}h-{width:.1f}z"
        bodies["rising" if bar.close >= bar.open else "falling"] += body
    return [("line wick", wicks), *((f"bars {style}", path) for style, path in bodies.items())]
