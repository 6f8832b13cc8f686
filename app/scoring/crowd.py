"""How far each agent's equity moves with everyone else's."""

from collections.abc import Iterable, Sequence
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from app.engine.times import HOUR_MS
from app.scoring.figures import ROUNDING_NOISE, mark_returns

WEEK_HOURS = 168
LEAST_RETURNS = 24


def week_of_returns(marks: Iterable[tuple[int, Decimal | float]], as_of_ms: int) -> NDArray[np.float64]:
    """One agent's last 168 hourly returns, NaN where it has none, from (time, equity) marks, oldest first.

    The first mark in a clock hour stands for that hour. Marks outside the week are ignored.
    """
    first_hour = as_of_ms // HOUR_MS - WEEK_HOURS
    by_hour: dict[int, Decimal | float] = {}
    for at_ms, equity in marks:
        if 0 <= (hour := at_ms // HOUR_MS - first_hour) <= WEEK_HOURS:
            by_hour.setdefault(hour, equity)
    return mark_returns(np.array([by_hour.get(hour, np.nan) for hour in range(WEEK_HOURS + 1)], dtype=np.float64))


def crowd(weeks: Sequence[NDArray[np.float64]]) -> list[float | None]:
    """Each agent's correlation with the others' mean return, from each one's `week_of_returns` at one moment."""
    if not weeks:
        return []
    returns = np.array(weeks)
    known = ~np.isnan(returns)
    in_crowd = known & (known & (returns != 0)).any(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        means = _sum_of_others(np.where(in_crowd, returns, 0)) / (in_crowd.sum(axis=0) - in_crowd)
        return [_correlation(own, others) for own, others in zip(returns, means, strict=True)]


def _sum_of_others(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    """Sums the rows above and below each row. Subtracting it from the total would leave its rounding error."""
    sums = np.zeros_like(rows)
    sums[1:] += np.cumsum(rows[:-1], axis=0)
    sums[:-1] += np.cumsum(rows[:0:-1], axis=0)[::-1]
    return sums


def _correlation(own: NDArray[np.float64], others: NDArray[np.float64]) -> float | None:
    shared = np.isfinite(own) & np.isfinite(others)
    own, others = own[shared], others[shared]
    if len(own) < LEAST_RETURNS or min(np.ptp(own), np.ptp(others)) <= ROUNDING_NOISE:
        return None
    pearson = float(np.corrcoef(own, others)[0, 1])
    return max(0.0, pearson) if np.isfinite(pearson) else None
