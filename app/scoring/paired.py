"""Whether two agents can be told apart, from their results over the same periods.

Both met the same prices in each period, so most of the market's luck cancels in the differences. A period counts as one
observation however many trades it holds, because trades made at the same time share their luck.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from statistics import NormalDist
from typing import Literal

import numpy as np
from msgspec import Struct

# How often agents that do not differ may be told apart, all the pairs of one comparison taken together.
LEVEL = 0.05
FEWEST_PERIODS = 5
# A few periods understate the skewness, since they seldom hold the rare large result. With a smaller margin, an agent
# that trades rarely with a tight stop was told apart too often over 20 periods.
_SKEWNESS_MARGIN = 3

# Which of the two did better, or why neither is said to have.
Verdict = Literal["first", "second", "cannot_be_told_apart", "too_few_periods"]


class Estimate(Struct, frozen=True):
    """A mean and its range, which is None with too few periods."""

    mean: float
    low: float | None
    high: float | None


class Comparison(Struct, frozen=True):
    """`difference` is the mean of the first's results less the second's."""

    periods: int
    difference: float
    low: float | None
    high: float | None
    verdict: Verdict


def compare_paired(
    first: Sequence[float],
    second: Sequence[float],
    *,
    pairs: int = 1,
    independent: float | None = None,
    fewest: int = FEWEST_PERIODS,
) -> Comparison:
    """`pairs` is how many pairs are being compared at once. They share the level equally (Bonferroni's rule)."""
    differences = [one - other for one, other in zip(first, second, strict=True)]
    found = estimate(differences, LEVEL / pairs, independent=independent, fewest=fewest)
    verdict: Verdict
    if found.low is None or found.high is None:
        verdict = "too_few_periods"
    else:
        verdict = "first" if found.low > 0 else "second" if found.high < 0 else "cannot_be_told_apart"
    return Comparison(len(differences), found.mean, found.low, found.high, verdict)


def estimate(
    results: Sequence[float], level: float = LEVEL, *, independent: float | None = None, fewest: int = FEWEST_PERIODS
) -> Estimate:
    """Student's range, lengthened on the side of the longer tail by Johnson's term for skewness.

    Stops make results skewed, and Student's range alone then misses too often on that side.
    For periods that overlap, `independent` is how many periods' worth of time they hold between them.
    """
    values, count = np.asarray(results, np.float64), len(results)
    mean = float(values.mean()) if count else 0.0
    worth = count if independent is None else independent
    if worth < fewest:
        return Estimate(mean, None, None)
    if not (spread := float(values.std(ddof=1))):
        return Estimate(mean, mean, mean)
    # With no overlap this is the usual standard error. With overlap, the results also vary less among themselves.
    error = float(values.std()) / math.sqrt(worth - 1)
    quantile = _student_quantile(1 - level, math.floor(worth) - 1)
    skewness = float((((values - mean) / spread) ** 3).mean())
    lean = _SKEWNESS_MARGIN * skewness * (2 * NormalDist().inv_cdf(level / 2) ** 2 + 1) / (6 * math.sqrt(worth))
    return Estimate(mean, mean - (quantile + max(0, -lean)) * error, mean + (quantile + max(0, lean)) * error)


@lru_cache(maxsize=256)
def _student_quantile(share: float, degrees: int) -> float:
    """The t within plus or minus which this share of Student's distribution lies, by bisection."""
    low, high = 0.0, math.pi / 2
    for _ in range(52):
        middle = (low + high) / 2
        low, high = (middle, high) if _share_within(middle, degrees) < share else (low, middle)
    return math.sqrt(degrees) * math.tan(high)


def _share_within(angle: float, degrees: int) -> float:
    """Student's distribution has a finite series in the angle whose tangent is t over the root of the degrees."""
    is_odd = degrees % 2
    term, total = math.cos(angle) if is_odd else 1.0, 0.0
    for power in range(is_odd, degrees - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    return (angle + math.sin(angle) * total) * 2 / math.pi if is_odd else math.sin(angle) * total
