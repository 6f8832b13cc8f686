from decimal import Decimal

import numpy as np
import pytest
from msgspec.structs import replace
from scipy import stats

from app.scoring.bootstrap import Days, count_matrix, ranges
from app.scoring.trades import Trade, millionths
from tests.support.scoring import RULES, naive_draws, naive_range, trades_by_day


@pytest.mark.parametrize(
    ("r", "expected"),
    [("0.0000005", 0), ("0.0000015", 2), ("-0.0000025", -2), ("1.8123384", 1812338), ("1e30", 10**36)],
)
def test_r_rounds_half_to_even(r, expected):
    assert millionths(Decimal(r)) == expected


def test_a_quotient_is_rounded_once():
    just_over_half = Trade.from_pnl(0, 0, Decimal(5 * 10**33 + 1), Decimal(10**40))
    assert just_over_half.r_millionths == 1
    assert Trade.from_pnl(0, 0, Decimal("-51.46350625"), Decimal("21.48600295")).r_millionths == -2395211


def test_the_count_matrix_holds_the_draws_across_blocks():
    expected = [np.bincount(draw, minlength=700) for draw in naive_draws(700, 1000)]
    assert np.array_equal(count_matrix(700, 1000), expected)


def test_ranges_are_exact_at_any_size_of_r():
    rules = replace(RULES, resamples=400)
    random = np.random.default_rng(1)
    agents = [
        [
            [Decimal(int(random.integers(-(10**6), 10**6))) * scale + Decimal("0.000001") for _ in range(2 + day % 3)]
            for day in range(length)
        ]
        for length in (8, 13)
        for scale in (Decimal("1e-6"), 100, 1000, 10**7, 10**14)
    ]
    found = ranges([Days.of(trades_by_day(days)) for days in agents], rules)
    assert [(each.low, each.high) for each in found] == [naive_range(days, 400) for days in agents]


def test_the_range_agrees_with_scipy():
    random = np.random.default_rng(2)
    days = [random.normal(0.1, 1.2, random.integers(1, 6)).round(6) for _ in range(60)]
    [found] = ranges([Days.of(trades_by_day(days))], RULES)
    reference = stats.bootstrap(
        ([day.sum() for day in days], [len(day) for day in days]),
        lambda sums, trades, axis: sums.sum(axis) / trades.sum(axis),
        paired=True,
        n_resamples=10_000,
        confidence_level=0.9,
        method="percentile",
        rng=random,
    )
    # A 5% quantile of 10,000 draws errs by 0.021 standard errors, and the difference of two by 0.03.
    tolerance = 4 * 0.03 * reference.standard_error
    assert (float(found.low), float(found.high)) == pytest.approx(tuple(reference.confidence_interval), abs=tolerance)
