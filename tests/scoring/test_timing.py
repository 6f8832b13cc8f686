import re
from decimal import Decimal as D
from fractions import Fraction

import pytest
from msgspec.structs import replace

from app.engine.rulebook import Cautions
from app.engine.times import DAY_MS, HOUR_MS, from_rfc3339
from app.scoring.candidates import candidates_by_luck, since_candidate
from app.scoring.skill import score_agent, tally
from app.scoring.timing import Drifts, MidnightPrice
from app.scoring.trades import Trade
from tests.support.scoring import RULES, START_MS, naive_range, trade_on, trades_by_day
from tests.support.server import ROOT


def prices(*values, market="m", start_ms=START_MS, split_ms=0):
    days = ((day, value) for day, value in enumerate(values) if value is not None)
    return [MidnightPrice(market, start_ms + day * DAY_MS, D(str(value)), split_ms) for day, value in days]


def scored(days, drift_r, *, cautions=Cautions(), idle_ms=DAY_MS):  # noqa: B008
    """Every trade has this drift R, in a market that rose 1% on its one priced day."""
    trades = [replace(trade, market="m", exposure=drift_r * 100) for trade in trades_by_day(days)]
    record = tally(trades, as_of_ms=trades[-1].closed_ms + idle_ms, drifts=Drifts(prices(100, 101)))
    return score_agent(record, RULES, cautions)


def test_the_worked_example():
    text = (ROOT / "scoring.md").read_text()
    rows = re.findall(r"^(2026-\S+Z),(\S+Z),(\S+)$", text, re.M)
    trades = [Trade.from_r(from_rfc3339(opened), from_rfc3339(closed), D(r)) for opened, closed, r in rows]
    trades = [replace(trade, market="m", exposure=600 / 48) for trade in trades]
    assert "were 100, 102, 102, 107.1, 107.1 and 110.313." in text
    drifts = Drifts(prices(100, 102, 102, 107.1, 107.1, 110.313, start_ms=from_rfc3339("2026-03-02T00:00Z")))
    score = score_agent(tally(trades, drifts=drifts), RULES)
    assert (score.timing_r, score.timing) == (0.15, float(Fraction(-1, 13) - Fraction(1, 4)))
    assert score.cautions == ("rode_the_market",)
    assert "`timing_r` is 0.15 and `timing` is −0.326923077" in text


def test_drift_counts_whole_priced_days_from_the_midnight_before_the_first_trade():
    after_split = prices(50, 52, start_ms=START_MS + 6 * DAY_MS, split_ms=1)
    drifts = Drifts(prices(100, 110, 99, None, 200, 202) + after_split + prices(7, market="new"))
    assert drifts.since("m", START_MS + HOUR_MS) == pytest.approx((0.1 - 0.1 + 0.01 + 0.04) / 4)
    assert drifts.since("m", START_MS + 2 * DAY_MS - 1) == pytest.approx((-0.1 + 0.01 + 0.04) / 3)
    assert drifts.since("m", START_MS + 7 * DAY_MS) == drifts.since("new", START_MS) == drifts.since("?", 0) == 0


def test_a_trade_that_is_still_open_can_be_the_first():
    closed = replace(trade_on(1, 1), market="m", exposure=10)
    drifts = Drifts(prices(100, 110, 110))
    assert score_agent(tally([closed], drifts=drifts), RULES).timing_r == 1
    assert score_agent(tally([closed], open_trades=[trade_on(0, 0, days_held=2)], drifts=drifts), RULES).timing_r == 0.5


def test_timing_is_drawn_as_the_skill_score_is():
    days = [[0.5, -1, 2], [1.5], [-1, -1, 0.25], [2, 1], [1, 1, -1], [0.5, 0.5, 3]]
    trades = [replace(trade, market="m", exposure=n - 7) for n, trade in enumerate(trades_by_day(days))]
    drift_r = iter(Fraction(n - 7, 10) for n in range(15))
    timed = [[Fraction(str(r)) - next(drift_r) for r in day] for day in days]
    score = score_agent(tally(trades, drifts=Drifts(prices(100, 110))), RULES)
    assert (score.timing, score.timing_r) == (float(naive_range(timed)[0]), float(sum(map(sum, timed)) / 15))


UNEVEN = [[1.4, 1.4], [-0.6, -0.6]] * 10


@pytest.mark.parametrize(
    ("days", "drift_r", "has_caution"),
    [
        (UNEVEN, 0.2, True),
        (UNEVEN, 0.199999, False),
        ([[0.4, 0.4]] * 10, 0.39, False),
        ([[0.4, 0.4]] * 10, 0.4, True),
        ([[0, 0]] * 10, 0.4, False),
        ([[0.4, 0.4]] * 7, 0.4, False),
    ],
)
def test_rode_the_market_needs_all_three_conditions_and_a_range(days, drift_r, has_caution):
    assert scored(days, drift_r).cautions == ("rode_the_market",) * has_caution


def test_a_caution_bars_candidate_only_where_the_rulebook_says_so():
    days = [[0.4, 0.4]] * 10
    assert scored(days, 0, idle_ms=14 * DAY_MS).cautions == ()
    idle = scored(days, 0, idle_ms=14 * DAY_MS + 1)
    assert (idle.cautions, idle.level, idle.flags) == (("idle",), "Candidate", ())
    assert scored(days, 0, cautions=Cautions(strict=True)).level == "Candidate"
    assert scored(days, 0.4, cautions=Cautions(strict=True)).level == "Trader"
    assert scored(days, 0, cautions=Cautions(idle_days=2, strict=True), idle_ms=3 * DAY_MS).level == "Trader"


def test_the_record_since_candidate_leaves_out_a_trade_that_was_open_then():
    trades = [trade_on(0, 5, days_held=2), trade_on(1, -1, hour=0), trade_on(2, 0.5)]
    since = since_candidate(START_MS + DAY_MS, trades)
    assert (since.trades, since.average_r) == (2, -0.25)


def test_luck_counts_only_agents_that_could_be_candidates():
    enough, few_days, few_trades = scored([[-1, -1]] * 10, 0), scored([[1, 1]] * 9, 0), scored([[1]] * 14, 0)
    assert candidates_by_luck([enough] * 30 + [few_days, few_trades], RULES) == 1.5
