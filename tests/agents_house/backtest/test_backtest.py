from decimal import Decimal as D

import numpy as np
import pytest
from msgspec.structs import replace

from agents_house.backtest.run import backtest
from agents_house.strategies.actions import Action
from agents_house.strategies.reference import STRATEGIES, parameters_of, strategy_named, tuned
from agents_house.strategies.strategy import Reversed
from app.engine.prices import Instrument
from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS
from app.market.history import History
from app.market.series import Series
from app.market.simulated import COINS, Simulation
from app.rulebooks import load_rulebook

RULES = load_rulebook()
NAMES = [*STRATEGIES, "momentum-reversed"]
BYBIT_COINS = [replace(coin, instruments=coin.instruments[:1]) for coin in COINS]


def hourly(seed, days):
    history = Simulation(seed, 0, BYBIT_COINS).between(0, days * DAY_MS)
    return History(history.label, (series.resampled(HOUR_MS) for series in history.series.values()))


def flat_bars(prices, rates=None, symbol="BTCUSDT"):
    """One bar a minute that stands at each price. A price of None is a missing minute."""
    minutes = [minute for minute, price in enumerate(prices) if price is not None]
    ticks = np.array([[round(prices[minute] * 100)] * 4 for minute in minutes])
    instrument = Instrument("bybit", symbol, D("0.01"), D(1), D(1), D(5))
    return Series(instrument, np.array(minutes) * MINUTE_MS, ticks, np.ones(len(minutes))).funded(rates or {})


class Script:
    """Answers with the action that is set for the minute at which it is asked."""

    name, interval, lookback = "script", "1m", 1

    def __init__(self, actions):
        self.actions = actions

    def decide(self, situation):
        return self.actions.get(int(situation.bars.start_ms[-1]) // MINUTE_MS + 1)


class Spy:
    def __init__(self, strategy):
        self.strategy, self.decisions = strategy, []
        self.name, self.interval, self.lookback = strategy.name, strategy.interval, strategy.lookback

    def decide(self, situation):
        action = self.strategy.decide(situation)
        self.decisions.append((int(situation.bars.start_ms[-1]) + HOUR_MS, situation.price, situation.held, action))
        return action


def test_a_trade_fills_at_the_next_opens_and_pays_slippage_fees_and_funding():
    series = flat_bars([90, 100, 105, 105, 110], {MINUTE_MS: D("0.01"), 2 * MINUTE_MS: D("0.001")})
    script = Script({1: Action("open_long", size=0.51, stop=89.0), 4: Action("close")})
    result = backtest(script, History("test", [series]), RULES)
    (trade,) = result.trades
    assert (trade.qty, trade.entry_price, trade.exit_price) == (10, D("100.02"), D("109.978"))
    # The settlement at the moment of entry is not owed.
    assert trade.funding == D("1.05")
    assert trade.pnl == D("99.58") - D("0.55011") - D("0.604879") - D("1.05")
    assert result.equity == 2000 + trade.pnl


@pytest.mark.parametrize(
    ("entry", "later", "cause"),
    [
        ({"max_risk": 1, "targets": 120}, None, "max_risk did nothing"),
        ({"expires_in": 60}, None, "expires_in did nothing"),
        ({"max_hold": 600}, Action("amend", max_hold=0), "Use clear_max_hold"),
        ({}, Action("amend", stop=96, trail_pct=1), "The trail holds the stop at 99"),
        ({}, Action("add", qty=4, price=101, type="breakout", stop=99), "cancelled: risk_budget_exceeded"),
    ],
)
def test_what_was_asked_and_not_done_has_its_cause(entry, later, cause):
    script = Script({1: Action("open_long", qty=5, stop=95, **entry), 2: later})
    (reported,) = backtest(script, History("test", [flat_bars([100] * 4 + [108] * 2)]), RULES).refusals
    assert cause in reported


def test_a_reverse_waits_with_its_original_when_the_orders_type_is_amended():
    amend = Action("amend", price=103, type="breakout", stop=98)
    script = Script({1: Action("open_long", qty=5, price=99, stop=95), 2: amend, 6: Action("close")})
    history = History("test", [flat_bars([100] * 4 + [104] * 4)])
    for strategy in (script, Reversed(script)):
        (trade,) = backtest(strategy, history, RULES).trades
        assert trade.opened_ms // MINUTE_MS == 4


def test_a_loss_that_is_only_open_and_lasts_one_minute_halts_the_day():
    # Four positions of $2,000 each fall 4.6% for a minute, short of their stops at 5%: 18.4% of equity.
    prices = [100, 100, 100, 100, 95.4, 100, 100, 100]
    history = History("test", [flat_bars(prices, symbol=symbol) for symbol in "ABCD"])
    result = backtest(Script({1: Action("open_long", size=1.001, stop=95)}), history, RULES)
    assert (result.status, result.trades, result.refusals) == ("halted", [], {})


def test_what_comes_to_nothing_is_counted():
    script = Script({1: Action("open_long", size=1, stop=50), 2: Action("open_long", size=1), 3: Action("close")})
    refusals = backtest(script, History("test", [flat_bars([100] * 5)]), RULES).refusals
    assert refusals == {
        "position_risk_limit": 1,
        "An entry needs a stop.": 1,
        "There is no position in bybit:BTCUSDT.": 1,
    }


def played(prices, actions):
    return backtest(Script(actions), History("test", [flat_bars(prices)]), RULES)


def test_a_limit_entry_waits_and_a_partial_close_leaves_the_rest_under_its_new_stop():
    entry, rest = Action("open_long", qty=10, price=99, stop=95), Action("close", fraction=0.5, stop=101)
    result = played([100, 100, 100, 98, 104, 104, 104, 101], {1: entry, 5: rest})
    (trade,) = result.trades
    # Half leaves at 104 and half at 101, each less 0.02%.
    assert (trade.entry_price, trade.exit_price, trade.exit_reason) == (99, D("102.4795"), "stop")
    assert result.refusals == {}


@pytest.mark.parametrize(
    ("plan", "exit_price", "reason"),
    [
        ({"targets": [102, 104.0], "target_fractions": (0.8, 0.2)}, "102.4", "target"),
        ({"trail_pct": 4}, "100.77984", "stop"),
        ({"breakeven_at": 103}, "99.999996", "stop"),
        ({"max_hold": 120}, "102.9794", "time"),
    ],
)
@pytest.mark.parametrize("is_amended", [False, True])
def test_a_plan_runs_whether_it_comes_with_the_entry_or_after_it(plan, exit_price, reason, is_amended):
    entry = Action("open_long", qty=10, stop_pct=5)
    actions = {1: entry, 2: Action("hold", **plan)} if is_amended else {1: replace(entry, **plan)}
    result = played([100, 100, 101, 103, 105, 105, 100.8, 100.02], actions)
    assert [(each.exit_price, each.exit_reason) for each in result.trades] == [(D(exit_price), reason)]


def test_a_pair_a_reversal_and_what_a_backtest_cannot_do():
    up = Action("open_long", qty=5, price=102, type="breakout", stop=99)
    down = Action("open_short", qty=5, price=98, type="breakout", stop=101, oco="BTC")
    turn = Action("open_long", risk_pct=1, stop=90, reverse=True, fraction=0.5)
    actions = {1: [up, down], 5: [turn, Action("alert", price=120)], 7: Action("close_all")}
    result = played([100, 100, 100, 97, 97, 97, 103, 103, 103], actions)
    assert [(each.side, each.qty) for each in result.trades] == [("short", 5), ("long", 2)]
    assert result.refusals == {"This open long has no use for fraction.": 1, "A backtest keeps no alerts or notes.": 1}


def test_nothing_fills_in_a_gap():
    history = History("test", [flat_bars([100, None, None, 100, 100]), flat_bars([100] * 5, symbol="ETHUSDT")])
    result = backtest(Script({1: Action("open_long", "BTC", size=0.51, stop=95)}), history, RULES)
    assert (result.equity, result.refusals["stale_price"]) == (2000, 1)


@pytest.mark.parametrize("name", NAMES)
def test_each_strategy_is_ranked_within_a_month_and_risks_little(name):
    spy = Spy(strategy_named(name))
    result = backtest(spy, hourly(3, 30), RULES)
    assert result.score.skill is not None
    assert result.score.trading_days >= RULES.scoring.candidate_days
    assert {trade.side for trade in result.trades} == {"long", "short"}
    for _, price, _, action in spy.decisions:
        if action is not None:
            assert (action.strategy, action.reasoning[-1]) == (name, ".")
            assert not action.opens or action.size * abs(action.stop / price - 1) < D("0.0101")


@pytest.mark.parametrize("name", NAMES)
def test_changing_every_later_bar_changes_no_earlier_decision(name):
    cut_ms, end_ms = 2 * DAY_MS + 5 * HOUR_MS, 3 * DAY_MS
    real, other = (Simulation(seed, 0, BYBIT_COINS[:2]).between(0, end_ms) for seed in (1, 2))
    later = other.between(cut_ms, end_ms).series
    changed = History("", (each.between(0, cut_ms).followed_by([later[key]]) for key, each in real.series.items()))
    first, second = Spy(strategy_named(name)), Spy(strategy_named(name))
    backtest(first, real, RULES)
    backtest(second, changed, RULES)
    earlier = [decision for decision in first.decisions if decision[0] <= cut_ms]
    assert any(decision[-1] for decision in earlier)
    assert second.decisions[: len(earlier)] == earlier
    assert second.decisions != first.decisions


def test_the_same_result_twice():
    assert backtest(STRATEGIES["breakout"], hourly(4, 10), RULES) == backtest(
        STRATEGIES["breakout"], hourly(4, 10), RULES
    )


def test_bars_before_the_start_only_warm_up():
    trades = backtest(STRATEGIES["mean-reversion"], hourly(4, 6), RULES, from_ms=4 * DAY_MS).trades
    assert 4 * DAY_MS <= min(trade.opened_ms for trade in trades) < 5 * DAY_MS


def test_the_twin_opens_the_opposite_trade():
    original, twin = (backtest(strategy_named(name), hourly(5, 4), RULES) for name in ("breakout", "breakout-reversed"))
    one, other = (min(result.trades, key=lambda trade: (trade.opened_ms, trade.market)) for result in (original, twin))
    assert (one.market, one.opened_ms) == (other.market, other.opened_ms)
    assert {one.side, other.side} == {"long", "short"}


@pytest.mark.parametrize("name", STRATEGIES)
def test_a_market_that_never_moves_is_not_traded(name):
    assert backtest(STRATEGIES[name], History("", [flat_bars([100] * 3000).resampled(HOUR_MS)]), RULES).equity == 2000


def test_parameters_are_checked():
    assert parameters_of(tuned("momentum", {"hours": "24"}))["hours"] == 24
    for name, parameters in [
        ("momentum", {"hours": 0}),
        ("momentum", {"threshold": float("nan")}),
        ("momentum", {"speed": 1}),
        ("trend-pullback", {"fast_hours": 50}),
    ]:
        with pytest.raises(ValueError, match=next(iter(parameters))):
            tuned(name, parameters)
