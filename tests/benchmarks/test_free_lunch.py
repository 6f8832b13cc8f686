import csv
import gzip
import math
import random
from decimal import Decimal
from itertools import pairwise

import pytest

from app.engine.prices import Instrument, Print, Quote
from app.engine.times import DAY_MS, SECOND_MS
from app.market.recording import read_recording
from app.market.simulated import Simulation
from app.rulebooks import load_rulebook
from benchmarks import free_lunch
from benchmarks.studies.common import clustered_mean, without_costs
from benchmarks.studies.episodes import Episode, as_quotes, bar_episodes, inside_four_quotes
from benchmarks.studies.random_orders import PLANS, RECIPES, gaining, tipped, trade_episodes

RULES = load_rulebook()
FREE = without_costs(RULES)


@pytest.fixture(scope="module")
def simulated():
    return bar_episodes(Simulation(1, 0).between(0, 20 * DAY_MS), 150, seed=1)


def assert_no_gain(results, recipes=RECIPES):
    assert {each.recipe for each in results} == set(recipes)
    assert gaining(results) == []


def read(path):
    with gzip.open(path, "rt", newline="") as file:
        return list(csv.DictReader(file))


def tick_episodes(folder):
    """Half minutes, each its own cluster, with one basis point as the usual move."""
    step = Decimal("0.00001")
    btc = Instrument("hyperliquid", "BTC", Decimal("0.1"), step, step, Decimal(10), 5)
    prints = [Print(btc.market, int(row["time"]), Decimal(row["price"])) for row in read(folder / "BTC_trades.csv.gz")]
    quotes = [
        Quote(btc.market, int(row["time"]), Decimal(row["bid"]), Decimal(row["ask"]))
        for row in read(folder / "BTC_bbo.csv.gz")
    ]
    # The sort is stable, so a trade comes before the book that it left behind.
    updates = sorted(prints + quotes, key=lambda update: update.at_ms)
    margin_ms = 3 * SECOND_MS
    for start_ms, end_ms in pairwise(range(quotes[0].at_ms + 1, quotes[-1].at_ms - margin_ms, 30 * SECOND_MS)):
        last = next(quote for quote in reversed(quotes) if quote.at_ms < start_ms)
        during = [update for update in updates if start_ms <= update.at_ms < end_ms]
        after = [update for update in updates if end_ms <= update.at_ms < end_ms + margin_ms]
        mid = (last.bid + last.ask) / 2
        yield Episode(btc, start_ms, mid, mid / 10_000, 0, [last], during, after)


def without_momentum(episode):
    """In these quotes five moves in six go the way of the one before. Here a coin decides each direction."""
    coin, recorded, bid = random.Random(episode.cluster), episode.before[-1].bid, episode.before[-1].bid
    parts = {"during": [], "after": []}
    for name, quotes in parts.items():
        for quote in (update for update in getattr(episode, name) if isinstance(update, Quote)):
            bid, recorded = bid + (quote.bid - recorded) * coin.choice((1, -1)), quote.bid
            quotes.append(Quote(quote.market, quote.at_ms, bid, bid + quote.ask - quote.bid))
    return episode._replace(**parts)


def test_errors_count_clusters_and_not_values():
    # The clusters' means are 1 and 3, so their standard deviation is √2, and the error is that over √2.
    assert clustered_mean([("a", 1)] * 50 + [("b", 3)] * 50) == (2, 1, 100, 2)
    assert clustered_mean([("a", 1), ("a", 3)]).error == math.inf


def test_without_costs_only_look_ahead_gains_on_simulated_bars(simulated):
    results = trade_episodes(simulated, FREE)
    assert_no_gain(results)
    assert gaining(tipped(results))


def test_a_bar_played_as_four_quotes_pays_agents_that_react_to_them(simulated):
    assert gaining(tipped(trade_episodes(map(inside_four_quotes, simulated), FREE)))


@pytest.mark.parametrize("folder", ["bybit_perp_2025-06", "binance_spot_crash_2024-08-05"])
def test_no_kind_of_order_gains_on_recorded_bars(shared, folder):
    history = read_recording(shared / "market" / folder)
    for wild in (False, True):
        assert_no_gain(trade_episodes(bar_episodes(history, 80, seed=1, wild=wild), RULES))


def test_no_kind_of_order_gains_on_recorded_quotes_even_without_costs(shared):
    assert_no_gain(trade_episodes(tick_episodes(shared / "market" / "hyperliquid_ticks_2025-09-04"), FREE))


def test_no_plan_gains_on_simulated_bars_unless_they_are_played_as_a_path(simulated):
    assert_no_gain(trade_episodes(simulated[:60], FREE, PLANS), PLANS)
    tight = PLANS[:1]
    assert gaining(trade_episodes((as_quotes(each, 10) for each in simulated[:30]), FREE, tight)) == tight


def test_no_plan_gains_on_recorded_bars_or_quotes(shared):
    history = read_recording(shared / "market" / "binance_spot_crash_2024-08-05")
    assert_no_gain(trade_episodes(bar_episodes(history, 40, seed=1, wild=True), RULES, PLANS), PLANS)
    ticks = list(tick_episodes(shared / "market" / "hyperliquid_ticks_2025-09-04"))
    assert_no_gain(trade_episodes(ticks, RULES, PLANS), PLANS)
    assert_no_gain(trade_episodes(map(without_momentum, ticks), FREE, PLANS), PLANS)


def test_a_trade_that_cannot_close_stops_the_study(simulated):
    with pytest.raises(RuntimeError, match="could not close"):
        trade_episodes([simulated[0]._replace(during=simulated[0].during[:1], after=[])], FREE)


@pytest.mark.parametrize(("arguments", "cause"), [(["{}"], "{} has no bars"), (["--moments", "0"], "1 or more")])
def test_bad_arguments_are_named(tmp_path, capsys, arguments, cause):
    with pytest.raises(SystemExit):
        free_lunch.main([each.format(tmp_path) for each in arguments])
    assert cause.format(tmp_path) in capsys.readouterr().err
