"""Adds, amends, partial closes, funding and R."""

from decimal import Decimal as D

import pytest

from app.engine.commands import Cancel, Close
from app.engine.money import cash_profit
from app.engine.prices import Settlement
from tests.support.rig import AGENT, COIN, entry

FIRST_RISK = D("21.4850022")


@pytest.mark.parametrize("first", [{}, {"price": 99}])
def test_a_market_holds_one_position_or_waiting_entry(rig, first):
    rig.enter(**first)
    assert rig.refusal(entry("sell", stop=102)).code == "position_exists"


def test_r_divides_by_the_first_risk_after_the_stop_moves_to_the_entry(rig):
    rig.enter()
    rig.quote("104")
    rig.do(rig.amending(stop="100.02"))
    trade = rig.do(rig.closing()).trade
    # 10 × (103.9792 − 100.02) − 0.55011 − 0.5718856
    assert (trade.pnl, trade.risk, trade.r) == (D("38.4700044"), FIRST_RISK, D("38.4700044") / FIRST_RISK)


@pytest.mark.parametrize(("declared", "risk"), [(50, 50), (5, FIRST_RISK)])
def test_the_risk_is_the_larger_of_the_loss_at_stop_and_max_risk(rig, declared, risk):
    assert rig.enter(max_risk=declared).position.risk == risk


def test_what_an_amend_does_not_name_stays(rig):
    rig.enter(target=104)
    assert rig.do(rig.amending(stop=99)).position.target == 104
    assert rig.do(rig.amending(target=105)).position.stop == 99
    position = rig.do(rig.amending(clear_target=True)).position
    assert (position.stop, position.target) == (99, None)


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"stop": "99.99"}, "stop_wrong_side"),
        ({"stop": "101"}, "stop_wrong_side"),
        ({"stop": "99.985"}, "stop_wrong_side"),
        ({"stop": "97.99"}, "risk_budget_exceeded"),
        ({"target": "99.99"}, "target_wrong_side"),
    ],
)
def test_a_refused_amend_leaves_the_old_stop(rig, change, code):
    rig.enter()
    assert rig.refusal(rig.amending(**change)).code == code


def test_a_stop_may_go_back_as_far_as_the_risk_allows(rig):
    rig.enter(max_risk=30)
    # 1000.2 + 0.55011 − 10 × stop × 0.9998 × 0.99945 ≤ 30 from a stop of 97.1479
    assert rig.refusal(rig.amending(stop=90)).hint == "widest stop: 97.15"
    assert rig.do(rig.amending(stop="97.15")).position.stop == D("97.15")


def test_an_add_must_fit_the_risk(rig):
    rig.enter(max_risk=43)
    refusal = rig.refusal(rig.adding("10.1"))
    assert (refusal.code, refusal.hint) == ("risk_budget_exceeded", "largest qty: 10")
    assert rig.do(rig.adding(10)).position.qty == 20


def test_open_profit_does_not_pay_for_an_add(rig):
    rig.enter()
    rig.quote("110")
    # With the stop at 107 the trade cannot lose, but 11 coins entered afresh would lose about $35.
    assert "afresh" in rig.refusal(rig.adding(1, stop=107)).message
    position = rig.do(rig.adding(5, stop=109)).position
    assert (position.qty, position.stop, position.risk) == (15, 109, FIRST_RISK)
    assert position.entry_price == (10 * D("100.02") + 5 * D("110.032002")) / 15


def test_partial_closes_belong_to_one_trade(rig):
    rig.enter()
    rig.quote("102")
    outcome = rig.do(rig.closing(fraction="0.45"))
    assert (outcome.order.qty, outcome.position.qty, outcome.trade) == (D("4.5"), D("5.5"), None)
    rig.quote("98")
    (trade,) = rig.trades
    profit = D("4.5") * (D("101.9796") - D("100.02")) + D("5.5") * (D("97.9804") - D("100.02"))
    fees = D("0.55011") + D("0.25239951") + D("0.29639071")
    assert (trade.qty, trade.fees, trade.pnl) == (10, fees, profit - fees)
    assert rig.account.balance == 2000 + profit - fees


@pytest.mark.parametrize(
    ("size", "code"),
    [
        ({"qty": 0}, "size_too_small"),
        ({"qty": "0.09"}, "size_too_small"),
        ({"fraction": 0}, "size_too_small"),
        ({"fraction": "0.001"}, "size_too_small"),
        ({"qty": "10.1"}, "invalid_request"),
    ],
)
def test_a_close_of_nothing_or_of_too_much_is_refused(rig, size, code):
    rig.enter()
    assert rig.refusal(rig.closing(**size)).code == code


def test_what_has_ended_cannot_be_closed_or_cancelled(rig):
    outcome = rig.enter()
    rig.do(rig.closing())
    rig.enter()
    assert rig.refusal(Close(outcome.position.id)).code == "position_closed"
    assert rig.refusal(Cancel(outcome.order.id)).code == "order_not_waiting"


@pytest.mark.parametrize(("side", "stop", "paid"), [("buy", 98, "0.101"), ("sell", 102, "-0.101")])
def test_longs_pay_a_positive_rate_and_shorts_receive_it(rig, side, stop, paid):
    rig.enter(side, stop=stop)
    balance = rig.account.balance
    settlement = Settlement(COIN, rig.now_ms, D("0.0001"), D(101), "mark")
    rig.engine.fund(settlement, rig.engine.holdings_at(COIN, settlement.at_ms), rig.now_ms)
    assert (rig.position.funding, rig.account.balance) == (D(paid), balance - D(paid))


def test_each_size_is_remembered_for_as_long_as_it_was_held(rig):
    opened_ms = rig.enter().position.opened_ms
    halved_ms = rig.do(rig.closing(qty=5)).order.fill.at_ms
    assert rig.engine.holdings_at(COIN, halved_ms) == []
    assert [holding.qty for holding in rig.engine.holdings_at(COIN, halved_ms + 1)] == [5]
    assert [(each.agent, each.qty, each.from_ms, each.to_ms) for each in rig.holdings] == [
        (AGENT, 10, opened_ms, halved_ms)
    ]


def test_a_late_rate_is_not_charged_to_the_next_trade_in_that_market(rig):
    rig.enter()
    settlement = Settlement(COIN, rig.now_ms, D("0.001"), D(100), "mark")
    rig.do(rig.closing())
    rig.enter()
    balance = rig.account.balance
    rig.engine.fund(settlement, rig.holdings, rig.now_ms)
    assert (rig.position.funding, rig.account.balance) == (0, balance - 1)


def test_a_market_that_drops_off_the_list_takes_no_new_risk_but_keeps_its_stops(rig):
    rig.enter(max_risk=100)
    rig.engine.unlist_market(COIN, rig.now_ms)
    assert rig.refusal(rig.adding(1)).code == "unknown_market"
    rig.quote("98")
    assert rig.trades[0].exit_reason == "stop"
    assert rig.refusal(entry(stop=90)).code == "unknown_market"


def test_a_delisted_market_closes_at_its_last_good_quote(rig):
    rig.enter()
    rig.quote("101")
    rig.quote("0", "0")
    rig.engine.unlist_market(COIN, rig.now_ms, delisted=True)
    assert (rig.trades[0].exit_reason, rig.trades[0].exit_price) == ("delisted", D("100.9798"))


@pytest.mark.parametrize(
    ("exact", "noise", "booked"), [("-0.368845405", "-1e-27", "-0.3688454"), ("0.156208855", "-1e-27", "0.15620886")]
)
def test_the_last_digit_of_an_average_price_does_not_tip_a_profit_that_lies_on_a_half(exact, noise, booked):
    assert cash_profit(D(exact) + D(noise)) == D(booked)
