import random
from decimal import Decimal

import numpy as np
import pytest
from scipy import stats

from app.engine.times import HOUR_MS
from app.scoring.evidence import confirmed, evidence
from app.scoring.trades import Trade
from tests.support.scoring import naive_evidence, trade_on


@pytest.mark.parametrize("seed", range(20))
def test_evidence_follows_its_definition(seed):
    draw = random.Random(seed)
    # On the hour, so that some trades open or close exactly at midnight.
    times_ms = [hour * HOUR_MS for hour in draw.sample(range(0, 400, 4), 43)]
    trades = [
        Trade.from_r(at_ms, at_ms + draw.randrange(0, 80, 4) * HOUR_MS, Decimal(draw.choice([-1, 2] * 9 + [-12])))
        for at_ms in times_ms[3:]
    ]
    assert evidence(trades, times_ms[:3]) == pytest.approx(naive_evidence(trades, times_ms[:3]), rel=1e-12)


def test_trades_that_open_together_stake_in_order_of_closing():
    early, late = Trade.from_r(0, 1, Decimal(2)), Trade.from_r(0, 2, Decimal(-1))
    assert evidence([late, early]) == evidence([early, late]) == pytest.approx(naive_evidence([early, late]))


def test_edges():
    assert evidence([]) == 1
    assert evidence([trade_on(0, -100), trade_on(1, 1000)]) == 0
    assert evidence([Trade.from_r(None, 0, Decimal(1))]) is None


def test_pots_beyond_a_float_are_capped_and_can_fall_again():
    wins = [trade_on(day, 10**9) for day in range(50)]
    assert evidence(wins) == 1e300
    assert evidence([*wins, trade_on(50, -50)]) == 0


@pytest.mark.parametrize(
    ("values", "ever_traded", "expected"),
    [
        ([], 0, set()),
        ([2000, 1], 2, {0}),
        ([1999.9, 1], 2, set()),
        ([1000, 1000], 2, {0, 1}),
        ([700, 900, 800, 0], 4, {0, 1, 2}),
        ([2000, 1], 101, set()),
    ],
)
def test_confirmed(values, ever_traded, expected):
    assert confirmed(dict(enumerate(values)), ever_traded) == expected


def test_confirmed_is_benjamini_hochberg_on_reciprocals():
    values = np.random.default_rng(3).lognormal(2, 3, 500)
    expected = np.flatnonzero(stats.false_discovery_control(np.minimum(1 / values, 1)) <= 0.05)
    assert 0 < len(expected) < 500
    assert confirmed(dict(enumerate(values.tolist())), 500) == set(expected.tolist())
