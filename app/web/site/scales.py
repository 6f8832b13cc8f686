"""Placing values along an axis."""

import math
from collections.abc import Iterable
from statistics import median_high

from msgspec import Struct

# The axis stops at this multiple of the median end, so that one outlier cannot squeeze the other ranges.
_USUAL_ENDS = 4
_ALWAYS_SHOWN_R = 0.75
_NARROWEST_R = 0.1
# The share of a range's track that is kept for the figure at its left end.
_LABEL_ROOM = 0.19


class Scale(Struct, frozen=True):
    low: float
    high: float

    def percent(self, value: float) -> float:
        """How far along the axis a value lies. What is beyond an end is put at that end."""
        return round(min(1.0, max(0.0, (value - self.low) / (self.high - self.low))) * 100, 1)

    def ticks(self, most: int) -> list[float]:
        """Round values on the axis."""
        rough = (self.high - self.low) / most
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        return [round(n * step, 12) for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]


class RangeScale(Scale, frozen=True):
    """`least` is as far left as a bar is drawn."""

    least: float


def scale_over(values: Iterable[float], least_span: float) -> Scale:
    """An axis over the values. It always includes zero, and has a margin at each end."""
    values = [0.0, *values]
    low, high = min(values), max(values)
    margin = max((high - low) * 0.06, (least_span - (high - low)) / 2)
    return Scale(low - margin, high + margin)


def range_scale(ends: Iterable[float | None]) -> RangeScale:
    """One axis for all the ranges that are shown together."""
    known = [end for end in ends if end is not None]
    widest = max(_ALWAYS_SHOWN_R, _USUAL_ENDS * median_high([abs(end) for end in known] or [0]))
    least = max(-widest, min([-_NARROWEST_R, *known]))
    most = min(widest, max([_NARROWEST_R, *known]))
    span = most - least
    return RangeScale(least - span * _LABEL_ROOM / (1 - _LABEL_ROOM), most + span * 0.03, least)
