"""The studies of cautions and of findings, at a small size."""

import random

import pytest

from app.review.replay import drifts_in
from app.rulebooks import load_rulebook
from app.scoring.timing import Drifts
from benchmarks import findings
from benchmarks.studies import prices, styles
from benchmarks.studies.lucky_sides import market_move
from benchmarks.studies.season import play_season

LONG = styles.one_sided(styles.Patient, 1)


@pytest.fixture(scope="module")
def rising():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(prices, "TREND", 0.03)
        (history,) = prices.trending(prices.simulated(1, 20, seed=1))
    assert market_move(history) > 0.3
    careers = play_season(history, load_rulebook(), (LONG, styles.Busy, styles.Edge), 4, seed=1, funding=True)
    return history, careers[:4], careers[4:8], careers[8:]


def test_the_lucky_side_gets_a_caution_and_a_real_edge_does_not(rising):
    _, longs, _, edge = rising
    assert any(career.unflagged_last for career in longs)
    assert not any(career.clean_last for career in longs)
    assert any(career.clean_last for career in edge)


def test_random_agents_are_not_told_that_the_rising_side_suits_them(rising):
    history, _, blind, _ = rising

    def told(drifts):
        return sum("side" in findings.named(career, drifts, random.Random(1)) for career in blind)

    assert told(Drifts([])) > told(drifts_in(history)) == 0
