"""A trade on its candles: its fills, and its stop and targets as they moved."""

from collections.abc import Sequence
from decimal import Decimal

from app.engine.prices import Bar
from app.engine.times import INTERVALS_MS, MINUTE_MS, floor_ms
from app.web.formats import price
from app.web.site.charts import Chart, time_labels, x_at, y_at
from app.web.site.scales import Scale
from app.web.site.trade_steps import Step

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


def trade_chart(steps: Sequence[Step], bars: Sequence[Bar], ended_ms: int) -> Chart:
    """A fill is marked with its step's number."""
    fills = [(n, step.at_ms, step.order) for n, step in enumerate(steps, 1) if step.order and step.order.fill]
    prices = [level for step in steps for level in (step.stop, *step.targets) if level is not None]
    prices += [order.fill.price for _, _, order in fills if order.fill]
    prices += [end for bar in bars for end in (bar.low, bar.high)]
    times_ms = [ended_ms, *(step.at_ms for step in steps), *(at for bar in bars for at in (bar.start_ms, bar.last_ms))]
    time, scale = _padded(min(times_ms), max(times_ms), MINUTE_MS), _padded(min(prices), max(prices), 0)

    def level(value: Decimal, from_ms: int, to_ms: int) -> str:
        return f"M{x_at(time, from_ms)} {y_at(scale, float(value))}H{x_at(time, to_ms)}"

    spans = list(zip(steps, [*(step.at_ms for step in steps[1:]), ended_ms], strict=True))
    stops = "".join(level(step.stop, step.at_ms, to_ms) for step, to_ms in spans if step.stop is not None)
    shapes = [
        *_candles(bars, time, scale),
        ("line stop", "M" + stops[1:].replace("M", "L")),
        ("line target", "".join(level(each, step.at_ms, to_ms) for step, to_ms in spans for each in step.targets)),
    ]
    marks = [
        ("exit" if order.intent == "exit" else "entry", x_at(time, at_ms) / 10, y_at(scale, float(fill.price)) / 10, n)
        for n, at_ms, order in fills
        if (fill := order.fill)
    ]
    y_labels = [(y_at(scale, tick) / 10, price(Decimal(f"{tick:.12g}"))) for tick in scale.ticks(_Y_TICKS)]
    return Chart([shape for shape in shapes if shape[1]], None, y_labels, time_labels(time), marks)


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
