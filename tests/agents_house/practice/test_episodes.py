"""Which episodes a comparison plays, and how often its verdict is wrong."""

from decimal import Decimal
from itertools import pairwise

import pytest

from agents_house.practice.episodes import Episode, choose_episodes, independent_count, market_named, usual_markets
from agents_house.practice.plan import Outcome
from agents_house.practice.summary import compare_all, summarise_agent
from app.engine.times import DAY_MS, HOUR_MS
from app.settings import SetupError
from benchmarks.comparing import NO_EDGE, PLANTED, study

TWO_SPANS = [(0, 30 * DAY_MS), (100 * DAY_MS, 116 * DAY_MS)]


@pytest.mark.parametrize(("count", "days", "warm_up_days"), [(3, 7, 2), (6, 7, 2), (44, 1, 1), (46, 1, 0)])
def test_episodes_do_not_overlap_while_the_history_allows(count, days, warm_up_days):
    for seed in range(10):
        episodes = choose_episodes(TWO_SPANS, count, days, seed)
        assert len({each.seed for each in episodes}) == independent_count(episodes) == count
        assert all(one.end_ms <= other.start_ms for one, other in pairwise(episodes))
        for each in episodes:
            assert (each.start_ms % HOUR_MS, each.end_ms - each.start_ms) == (0, days * DAY_MS)
            assert any(a + warm_up_days * DAY_MS <= each.start_ms and each.end_ms <= b for a, b in TWO_SPANS)


def test_the_seed_decides_them():
    first, again, other = (choose_episodes(TWO_SPANS, 3, 7, seed) for seed in (1, 1, 2))
    assert first == again
    assert [each.start_ms for each in first] != [each.start_ms for each in other]


def test_overlapping_episodes_count_only_for_the_time_that_they_hold():
    episodes = choose_episodes(TWO_SPANS[:1], 20, 7, 1)
    assert len({each.start_ms for each in episodes}) == 20
    assert 3.8 < independent_count(episodes) <= 28 / 7
    with pytest.raises(SetupError, match=r"longest span that all the markets share is 30\.0 days"):
        choose_episodes(TWO_SPANS, 1, 31, 1)


def test_the_usual_markets_are_btc_eth_and_the_busiest_with_a_long_history():
    spans = {f"bybit:{coin}USDT": TWO_SPANS for coin in ("AAA", "BBB", "BTC", "CCC", "ETH")}
    spans |= {"bybit:NEWUSDT": TWO_SPANS[1:], "hyperliquid:BTC": TWO_SPANS}
    chosen = usual_markets(spans, ["bybit:NEWUSDT", "bybit:ETHUSDT", "bybit:CCCUSDT"], DAY_MS)
    assert chosen == ["bybit:ETHUSDT", "bybit:BTCUSDT", "bybit:CCCUSDT", "bybit:AAAUSDT"]
    named = [market_named(each, spans) for each in ("btc", "hyperliquid:BTC", "hyperliquid:ETH")]
    assert named == ["bybit:BTCUSDT", "hyperliquid:BTC", "bybit:ETHUSDT"]


def test_average_r_weighs_every_trade_alike_and_a_pair_shares_only_what_both_played():
    episodes = [Episode(day * DAY_MS, (day + 1) * DAY_MS, day) for day in range(4)]

    def agent(name, *results):
        outcomes = {n: Outcome(r, trades, r, None, Decimal(1), 0, 0, 0, "") for n, (trades, r) in enumerate(results)}
        return summarise_agent(name, (), outcomes, episodes)

    busy, brief = agent("A", (9, 9), (1, -1), (0, 0), (10, 2)), agent("B", (1, 1), (1, -3))
    assert (busy.average_r.mean, busy.return_pct.mean, busy.cost) == pytest.approx((10 / 20, 10 / 4, 4))
    (pair,) = compare_all([busy, brief], episodes)
    # The differences are 8 and 2, and t for one degree of freedom is 12.706.
    assert (pair.episodes, pair.difference, pair.high) == pytest.approx((2, 5, 5 + 3 * 12.706), abs=0.01)
    assert pair.says == "cannot be told apart"


def test_agents_with_no_edge_are_seldom_told_apart_and_an_edge_is_found():
    alike, overlapping, planted = NO_EDGE[0], NO_EDGE[-1], PLANTED[-1]
    counts = study((alike, overlapping, planted), histories=2, repeats=30, seed=1)
    # At the stated 5%, more than 11 of 120 would come once in 60 seeds.
    assert counts[alike]["apart"] + counts[overlapping]["apart"] <= 11
    assert counts[planted]["first"] >= 54
