"""The paired comparison, against printed tables of Student's t and simulated differences."""

import numpy as np
import pytest

from app.scoring.paired import compare_paired, estimate


@pytest.mark.parametrize(
    ("count", "pairs", "t"), [(5, 1, 2.776), (6, 1, 2.571), (20, 1, 2.093), (21, 5, 2.845), (121, 50, 3.373)]
)
def test_symmetric_differences_get_students_range(count, pairs, t):
    differences = np.linspace(-1, 3, count)
    half = t * differences.std(ddof=1) / count**0.5
    found = compare_paired(list(differences + 7), [7] * count, pairs=pairs)
    assert (found.difference, found.low, found.high) == pytest.approx((1, 1 - half, 1 + half), abs=1e-3)


def test_the_verdict_names_the_better_one_whatever_the_market_did():
    market = [30, -50, 10, 80, -20, 5]
    better = [each + lead for each, lead in zip(market, [1, 2, 1, 3, 2, 1], strict=True)]
    assert compare_paired(better, market).verdict == "first"
    assert compare_paired(market, better).verdict == "second"
    assert compare_paired(market, better, pairs=100).verdict == "cannot_be_told_apart"
    assert compare_paired(market, market).verdict == "cannot_be_told_apart"


@pytest.mark.parametrize("count", [0, 1, 4])
def test_a_few_periods_give_no_range(count):
    found = compare_paired([2.0] * count, [1.0] * count)
    assert (found.periods, found.low, found.high, found.verdict) == (count, None, None, "too_few_periods")


def test_skewed_results_are_covered_as_often_as_stated():
    # Each period is ten trades that win 4 R one time in five, and otherwise lose 1 R.
    results = np.random.RandomState(1).binomial(10, 0.2, (3000, 20)) * 5.0 - 10
    missed = sum(not found.low <= 0 <= found.high for found in map(estimate, results))
    assert 0.02 < missed / len(results) <= 0.05
