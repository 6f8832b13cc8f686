"""Joins one market's bars from different days or sources, whose ticks may differ, without rounding a price."""

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal

import numpy as np
from msgspec.structs import replace

from app.engine.prices import Bar, Instrument
from app.market.series import Series

_MOST_TICKS = 2**62


def series_of(instrument: Instrument, bars: Sequence[Bar]) -> Series:
    """One-minute bars, oldest first. The tick is made finer if they date from when the venue had a finer one."""
    prices = [price for bar in bars for price in (bar.open, bar.high, bar.low, bar.close)]
    tick = _common_tick({instrument.tick, *prices})
    return Series(
        replace(instrument, tick=tick),
        np.array([bar.start_ms for bar in bars], np.int64),
        np.array([int(price / tick) for price in prices], np.int64).reshape(-1, 4),
        np.array([float(bar.volume) for bar in bars], np.float64),
    )


def joined(parts: Sequence[Series]) -> Series:
    """Parts that follow one another, under the first one's instrument."""
    first, *later = _with_one_tick(parts)
    return first.followed_by(later) if later else first


def overlaid(top: Series, bottom: Series) -> Series:
    """`top`, with the minutes and settlements that it lacks taken from `bottom`."""
    both = joined([top, bottom])
    start_ms, rows = np.unique(both.start_ms, return_index=True)
    by_time = {each.at_ms: each for each in reversed(both.settlements)}
    settlements = tuple(by_time[at_ms] for at_ms in sorted(by_time))
    return Series(both.instrument, start_ms, both.ticks[rows], both.volume[rows], settlements)


def _with_one_tick(parts: Sequence[Series]) -> list[Series]:
    tick = _common_tick({part.instrument.tick for part in parts})
    return [part if part.instrument.tick == tick else _with_tick(part, tick) for part in parts]


def _with_tick(series: Series, tick: Decimal) -> Series:
    times = int(series.instrument.tick / tick)
    if int(series.ticks.max(initial=1)) * times > _MOST_TICKS:
        raise OverflowError(f"The prices of {series.instrument.market} are too far apart to be those of one market.")
    return replace(series, instrument=replace(series.instrument, tick=tick), ticks=series.ticks * times)


def _common_tick(values: Iterable[Decimal]) -> Decimal:
    """The largest number of which all are whole multiples."""
    numerators, denominators = zip(*(value.as_integer_ratio() for value in values), strict=True)
    return Decimal(math.gcd(*numerators)) / math.lcm(*denominators)
