"""The geometry of the charts. charts.html draws it.

Shapes are paths in a square of 1000 that is stretched to fit. Labels are placed in percent, outside that square, so
they keep their size on a phone.
"""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from app.engine.times import DAY_MS
from app.web.formats import day, minute, number, signed
from app.web.site.scales import Scale, scale_over

# A time, and the value then.
Point = tuple[int, float]
Label = tuple[float, str]

_SIDE = 1000
_Y_TICKS = 5
_SPARK_WIDTH, _SPARK_HEIGHT = 96, 28
# A sparkline's height stands for at least this share of its first value, so that a small change looks small.
_LEAST_SPARK_SPAN = 0.05


class Chart(Struct, frozen=True):
    """`shapes` are a CSS class and a path each, back to front. Labels are placed from the top and from the left."""

    shapes: list[tuple[str, str]]
    zero: float | None
    y_labels: list[Label]
    x_labels: list[Label]
    # Numbered dots: a CSS class, a place from the left and from the top, and the number.
    marks: Sequence[tuple[str, float, float, int]] = ()


def line_chart(lines: Sequence[tuple[str, Sequence[Point]]]) -> Chart | None:
    """Percentages over time, one line to a CSS class."""
    lines = [(style, points) for style, points in lines if len(points) > 1]
    if (time := _time_scale(at_ms for _, points in lines for at_ms, _ in points)) is None:
        return None
    scale = scale_over((value for _, points in lines for _, value in points), 1)
    shapes = [(f"line {style}", _path(time, scale, points)) for style, points in lines]
    return _chart(shapes, scale, _in_percent, time_labels(time))


def drawdown_chart(returns: Sequence[Point]) -> Chart | None:
    if (time := _time_scale(at_ms for at_ms, _ in returns)) is None:
        return None
    peak, falls = 100.0, []
    for at_ms, percent in returns:
        peak = max(peak, 100 + percent)
        falls.append((at_ms, ((100 + percent) / peak - 1) * 100))
    scale = Scale(min(-1, 1.08 * min(fall for _, fall in falls)), 0)
    area = _path(time, scale, [(falls[0][0], 0), *falls, (falls[-1][0], 0)])
    shapes = [("area loss", area), ("line thin loss", _path(time, scale, falls))]
    return _chart(shapes, scale, _in_percent, time_labels(time))


def r_chart(results: Sequence[float]) -> Chart | None:
    """A bar for each trade, oldest first."""
    if not results:
        return None
    scale, slot = scale_over([-1, 1, *results], 2), _SIDE / max(len(results), 20)
    bars, zero = {"gain": "", "loss": ""}, y_at(scale, 0)
    for index, r in enumerate(results):
        left = _SIDE - (len(results) - index) * slot
        bars["gain" if r > 0 else "loss"] += f"M{left:.0f} {zero}V{y_at(scale, r)}h{slot * 0.7:.1f}V{zero}z"
    shapes = [(f"bars {style}", path) for style, path in bars.items() if path]
    return _chart(shapes, scale, _in_r, [(0, "earlier"), (100, "latest")])


def range_chart(lows: Sequence[Point], averages: Sequence[Point], highs: Sequence[Point]) -> Chart | None:
    if (time := _time_scale(at_ms for at_ms, _ in lows)) is None:
        return None
    scale = scale_over((value for _, value in (*lows, *highs)), 0.2)
    shapes = [
        ("area gain", _path(time, scale, [*lows, *reversed(highs)])),
        ("line hold", _path(time, scale, averages)),
        ("line first", _path(time, scale, lows)),
    ]
    return _chart(shapes, scale, _in_r, time_labels(time))


def evidence_chart(evidence: Sequence[Point], needed: float) -> Chart | None:
    """Evidence multiplies, so the axis counts powers of ten, and its zero line is the starting value of 1."""
    if (time := _time_scale(at_ms for at_ms, _ in evidence)) is None:
        return None
    powers = [(at_ms, math.log10(max(value, 0.01))) for at_ms, value in evidence]
    threshold = math.log10(needed)
    scale = scale_over([-1, threshold, *(power for _, power in powers)], 1)
    shapes = [("line hold", f"M0 {y_at(scale, threshold)}H{_SIDE}"), ("line first", _path(time, scale, powers))]
    return _chart(shapes, scale, _power_of_ten, time_labels(time))


def sparkline(values: Sequence[float]) -> str | None:
    if len(values) < 2:
        return None
    low, high = min(values), max(values)
    margin = max(0, max(abs(values[0]), 1) * _LEAST_SPARK_SPAN - (high - low)) / 2
    scale = Scale(low - margin, high + margin)
    return "M" + " ".join(
        f"{index * _SPARK_WIDTH // (len(values) - 1)} {_SPARK_HEIGHT * (1 - scale.percent(value) / 100):.0f}"
        for index, value in enumerate(values)
    )


def _chart(shapes: list[tuple[str, str]], scale: Scale, write: Callable[[float], str], x_labels: list[Label]) -> Chart:
    y_labels = [(y_at(scale, tick) / 10, write(tick)) for tick in scale.ticks(_Y_TICKS)]
    return Chart(shapes, y_at(scale, 0) / 10, y_labels, x_labels)


def _time_scale(times_ms: Iterable[int]) -> Scale | None:
    distinct = set(times_ms)
    return Scale(min(distinct), max(distinct)) if len(distinct) > 1 else None


def time_labels(time: Scale) -> list[Label]:
    span_ms = time.high - time.low
    write, places = (day, (0, 50, 100)) if span_ms >= 3 * DAY_MS else (minute, (0, 100))
    return [(place, write(int(time.low + span_ms * place / 100))) for place in places]


def _path(time: Scale, scale: Scale, points: Sequence[Point]) -> str:
    """A page has thousands of points, so they are placed all at once."""
    times_ms, values = np.array(points, dtype=float).T
    places = zip(_along(time, times_ms).tolist(), (_SIDE - _along(scale, values)).tolist(), strict=True)
    return "M" + " ".join([f"{x} {y}" for x, y in places])


def _along(scale: Scale, values: NDArray[np.float64]) -> NDArray[np.int64]:
    shares: NDArray[np.float64] = np.nan_to_num((values - scale.low) / (scale.high - scale.low)).clip(0, 1)
    return np.rint(shares * _SIDE).astype(np.int64)


def x_at(scale: Scale, value: float) -> int:
    return round(scale.percent(value) * 10)


def y_at(scale: Scale, value: float) -> int:
    return _SIDE - x_at(scale, value)


def _in_percent(tick: float) -> str:
    return signed(tick, 0 if tick == round(tick) else 1, "%")


def _in_r(tick: float) -> str:
    return f"{tick:+g}R".replace("-", "−") if tick else "0"


def _power_of_ten(power: float) -> str:
    return f"1e{power:g}" if power > 4 else number(10**power, max(0, -round(power)))
