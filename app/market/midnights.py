"""A market's prices at midnight, read from its bars."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from app.engine.prices import Bar
from app.engine.times import DAY_MS
from app.market.series import CLOSE, OPEN, Series
from app.scoring.timing import MidnightPrice


def midnights_of_series(series: Series, split_ms: int = 0) -> list[MidnightPrice]:
    market, tick = series.instrument.market, series.instrument.tick
    return [
        MidnightPrice(market, at_ms, int(series.ticks[(0, OPEN) if row < 0 else (row, CLOSE)]) * tick, split_ms)
        for at_ms, row in _last_closed(series.start_ms, series.start_ms + series.interval_ms)
    ]


def midnights_of_bars(bars: Sequence[Bar], split_ms: int = 0) -> list[MidnightPrice]:
    return [
        MidnightPrice(bars[0].market, at_ms, bars[0].open if row < 0 else bars[row].close, split_ms)
        for at_ms, row in _last_closed([bar.start_ms for bar in bars], [bar.last_ms + 1 for bar in bars])
    ]


def _last_closed(starts_ms: ArrayLike, ends_ms: ArrayLike) -> list[tuple[int, int]]:
    """Each midnight that the bars span, with the last bar closed by then: -1 where the first bar opens at it."""
    starts, ends = np.asarray(starts_ms), np.asarray(ends_ms)
    if not len(starts):
        return []
    midnights = np.arange(starts[0] + -starts[0] % DAY_MS, ends[-1] + 1, DAY_MS)
    return list(zip(midnights.tolist(), (ends.searchsorted(midnights, "right") - 1).tolist(), strict=True))
