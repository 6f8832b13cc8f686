"""The risk limits, and the order in which they refuse."""

import pytest

from app.engine import engine
from app.engine.commands import Freeze, Open, Resume
from app.engine.times import HOUR_MS
from tests.support.rig import AGENT, COIN, COINS, entry


@pytest.mark.parametrize(
    ("order", "code", "hint"),
    [
        (entry(stop=None), "stop_required", "a stop below 99.99"),
        (entry(stop="99.99"), "stop_wrong_side", "a stop below 99.99"),
        (entry("sell", stop=100), "stop_wrong_side", "a stop above 100"),
        (entry(price=97, stop=98), "stop_wrong_side", "a stop below 97"),
        (entry(target=100), "target_wrong_side", "a target above 100.02, or none"),
        (entry(size="1e-12"), "size_too_small", "smallest qty: 0.1"),
        # $120 at 2.14850022 a coin
        (entry(size="55.9"), "position_risk_limit", "largest qty: 55.8"),
        (entry(size="1e14"), "position_risk_limit", "largest qty: 55.8"),
        # $40,000 at 100.02 a coin, with a stop so near that the risk stays small
        (entry(size=400, stop="99.98"), "leverage_limit", "largest qty: 399.9"),
    ],
)
def test_a_refusal_names_its_rule_and_what_would_pass(rig, order, code, hint):
    refusal = rig.refusal(order)
    assert (refusal.code, refusal.hint) == (code, hint)


def test_declared_risk_counts_against_the_limit_for_one_trade(rig):
    assert rig.refusal(entry(max_risk="120.01")).code == "position_risk_limit"
    assert rig.enter(max_risk=120).position.risk == 120


def test_waiting_entries_count_towards_the_total_risk(rig):
    # Each loses 50 × (99 − 96.9806) + 0.99 + 2.6669665 = 104.6269665, which leaves 61.49 of 480.
    for coin in COINS[1:5]:
        rig.enter(size=50, price=99, stop=97, market=coin)
    refusal = rig.refusal(entry(size=30))
    assert (refusal.code, refusal.hint) == ("total_risk_limit", "largest qty: 28.6")


def test_at_most_eight_positions_and_waiting_entries(rig):
    for index, coin in enumerate(COINS[1:9]):
        rig.enter(size=1, market=coin, **({"price": 99} if index % 2 else {}))
    assert rig.refusal(entry(size=1)).code == "position_count_limit"
    assert rig.refusal(entry(size=100)).code == "position_risk_limit"


def test_limits_never_stand_in_the_way_of_reducing_risk(rig):
    rig.enter(size=55, market=COIN)
    rig.enter(size=340, stop="99.9", market=COINS[1])
    rig.quote("98.5")
    assert rig.refusal(entry(size=1, market=COINS[2])).code == "leverage_limit"
    assert rig.do(rig.amending(stop="98.4")).position.stop > 98
    assert rig.do(rig.closing(qty=1)).position.qty == 54


def lose_a_fifth(rig):
    rig.enter(size=50, market=COINS[1])
    rig.quote("92", market=COINS[1])


def test_the_daily_loss_limit_halts_and_cancels_waiting_entries(rig):
    rig.enter(size=1, stop=90, max_risk=50)
    rig.enter(size=1, price=99, market=COINS[2])
    lose_a_fifth(rig)
    assert rig.account.status(rig.now_ms) == "halted"
    assert (rig.account.orders, rig.orders[-1].cancel_reason) == ({}, "daily_loss_limit")
    for command in (entry(stop=None, market=COINS[3]), rig.adding(1), rig.amending(stop=89)):
        assert rig.refusal(command).code == "daily_loss_limit"
    rig.do(rig.amending(stop=95, target=120))
    rig.do(rig.closing())


def test_a_halt_holds_though_equity_recovers_and_ends_at_midnight(rig):
    rig.enter(size=50, target=119)
    lose_a_fifth(rig)
    rig.quote("115")
    assert rig.account.equity(rig.engine.state.mids) > 2000
    assert rig.refusal(entry(market=COINS[2])).code == "daily_loss_limit"
    rig.idle(12 * HOUR_MS)
    assert rig.enter(market=COINS[2]).position is not None


def test_the_loss_is_measured_from_equity_at_midnight_and_tested_each_minute(rig):
    rig.enter(size=50)
    rig.quote("119")
    rig.idle(12 * HOUR_MS)
    rig.review()
    # Midnight's equity is 2000 − 2.75055 + 50 × (119.005 − 100.02) = 2946.49945, and 82% of it is 2416.13.
    for bid, status in (("108.40", "active"), ("108.39", "halted")):
        rig.quote(bid)
        rig.review()
        assert rig.account.status(rig.now_ms) == status


def test_bust_closes_everything_and_the_loss_stands(rig):
    rig.enter(size=1, stop=90, market=COINS[1])
    rig.enter(size=1, price=99, market=COINS[2])
    rig.enter(size=390, stop="99.9")
    rig.quote("90")
    assert rig.account.balance < -1900
    assert (rig.account.positions, rig.account.orders) == ({}, {})
    assert [trade.exit_reason for trade in rig.trades] == ["stop", "bust"]
    rig.idle(24 * HOUR_MS)
    assert rig.refusal(entry(stop=None)).code == "bust"
    assert rig.refusal(Resume()).code == "bust"


def test_freezing_closes_everything_until_the_agent_resumes(rig):
    rig.enter()
    rig.enter(price=99, market=COINS[1])
    rig.do(Freeze())
    assert (rig.trades[0].exit_reason, rig.account.orders) == ("frozen", {})
    assert rig.refusal(entry()).code == "frozen"
    rig.do(Resume())
    assert rig.enter().position is not None


def test_a_forced_close_waits_for_a_price_that_can_be_had(rig):
    rig.enter()
    rig.engine.interrupt(COIN, rig.now_ms)
    rig.submit(Freeze())
    assert rig.position is not None
    rig.quote("101")
    rig.recover()
    assert rig.orders[-1].fill.bid == 101


def test_an_error_in_the_engine_sets_aside_only_its_account(rig, monkeypatch):
    rig.do(Open(), agent=2)
    rig.enter()
    rig.do(entry(), agent=2)
    real = engine.react
    monkeypatch.setattr(engine, "react", lambda txn, **rest: 1 / 0 if txn.account.id == AGENT else real(txn, **rest))
    rig.quote("97")
    assert [agent for agent, _ in rig.engine.drain().faults] == [AGENT]
    assert rig.engine.state.accounts[2].positions == {}
    assert rig.refusal(rig.closing()).code == "unavailable"
