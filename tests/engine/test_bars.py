"""Fills from bars: history, and recovery from an outage."""

from decimal import Decimal as D

import pytest

from app.engine.times import HOUR_MS, MINUTE_MS
from tests.support.rig import AGENT, COIN, NOON_MS, bar, entry

FIRST_MS = NOON_MS + MINUTE_MS


def play(rig, *ranges):
    for prices in ranges:
        start_ms = (rig.now_ms // MINUTE_MS + 1) * MINUTE_MS
        rig.engine.on_bars([bar(start_ms, *prices)])
        rig.now_ms = start_ms + MINUTE_MS - 1


def order_at_next_open(rig, command):
    rig.now_ms = FIRST_MS - MINUTE_MS - 1
    for market in rig.engine.state.markets.values():
        market.seen_ms = market.time_ms = market.fresh_ms = rig.now_ms
    play(rig, (100, 100, 100, 100))
    rig.submit(command)


def exit_of(rig):
    return [(trade.exit_reason, trade.exit_price) for trade in rig.trades]


def test_a_command_fills_at_the_next_open(rig):
    order_at_next_open(rig, entry())
    play(rig, (101, 102, 100, 100))
    assert (rig.position.entry_price, rig.position.opened_ms) == (D("101.0202"), FIRST_MS)


@pytest.mark.parametrize(
    ("prices", "result"),
    [
        ((100, 104, "98.01", 100), []),
        ((100, 101, 98, 100), [("stop", D("97.9804"))]),
        ((100, 101, 90, 91), [("stop", D("97.9804"))]),
        ((95, 101, 94, 100), [("stop", D("94.981"))]),
        ((100, 110, 97, 110), [("stop", D("97.9804"))]),
        ((100, "104.01", 99, 100), [("target", 104)]),
        ((108, 109, 107, 108), [("target", 104)]),
    ],
)
def test_a_bar_is_one_update_and_its_stop_comes_first(rig, prices, result):
    order_at_next_open(rig, entry(target=104))
    play(rig, (100, 100, 100, 100), prices)
    assert exit_of(rig) == result


@pytest.mark.parametrize("order", [{}, {"price": "99.5"}, {"type": "breakout", "price": 101}])
def test_the_entrys_bar_counts_for_its_stop_and_never_for_its_target(rig, order):
    order_at_next_open(rig, entry(target=104, **order))
    play(rig, (100, 110, 99, 110))
    assert rig.position is not None
    rig.submit(rig.closing())
    play(rig, (100, 100, 100, 100))
    rig.submit(entry(target=104, **order))
    play(rig, (100, 110, 97, 110))
    assert exit_of(rig)[1:] == [("stop", D("97.9804"))]


@pytest.mark.parametrize(
    ("order", "prices", "entry_price"),
    [
        ({"price": 99}, (100, 100, 99, 100), None),
        ({"price": 99}, (100, 100, "98.9", 100), 99),
        ({"price": 99}, ("98.5", 100, "98.5", 100), 99),
        ({"type": "breakout", "price": 101}, (100, "100.99", 100, 100), None),
        ({"type": "breakout", "price": 101}, (100, 101, 100, 100), D("101.0202")),
        ({"type": "breakout", "price": 101}, (102, 103, 100, 100), D("102.0204")),
    ],
)
def test_waiting_entries_from_bars(rig, order, prices, entry_price):
    order_at_next_open(rig, entry(**order))
    play(rig, (100, 100, 100, 100), prices)
    assert (rig.position and rig.position.entry_price) == entry_price


def test_a_command_cannot_dodge_a_stop_that_the_open_gaps_through(rig):
    order_at_next_open(rig, entry(max_risk=100))
    play(rig, (100, 100, 100, 100))
    rig.submit(rig.amending(stop=92))
    play(rig, (95, 100, 95, 100))
    assert exit_of(rig) == [("stop", D("94.981"))]


def outage(rig, *bars, minutes=3, bid="100"):
    rig.engine.interrupt(COIN, rig.now_ms)
    rig.wait(minutes * MINUTE_MS)
    rig.quote(bid)
    rig.recover(*bars)


@pytest.mark.parametrize(
    ("missed", "result"),
    [
        (bar(FIRST_MS, 100, 100, 96, 100), [("stop", D("97.9804"))]),
        (bar(FIRST_MS, 100, 105, 100, 100), [("target", 104)]),
        (bar(NOON_MS, 100, 105, 96, 100), []),
        (bar(NOON_MS, 100, 100, 96, 97), [("stop", D("96.9806"))]),
        (bar(NOON_MS, 100, 105, 100, 105), [("target", 104)]),
        (bar(NOON_MS - MINUTE_MS, 90, 90, 90, 90), []),
        (bar(FIRST_MS, 100, 100, 0, 100), []),
    ],
)
def test_missed_bars_fill_stops_and_targets_but_not_with_prices_from_before_them(rig, missed, result):
    rig.enter(target=104)
    outage(rig, missed)
    assert exit_of(rig) == result
    assert all(trade.recovered for trade in rig.trades)


@pytest.mark.parametrize("order", [{"price": 99}, {"type": "breakout", "price": 101}])
def test_an_outage_is_never_a_free_option(rig, order):
    rig.enter(**order)
    outage(rig, bar(FIRST_MS, 100, 102, "98.5", 100))
    assert (rig.position, rig.orders[-1].cancel_reason) == (None, "feed_gap")


def test_a_trade_in_a_silence_is_left_to_the_bars(rig):
    rig.enter(price=99)
    rig.wait(10_001)
    rig.trade("98.5")
    assert rig.position is None
    rig.quote("100")
    assert len(rig.engine.gaps) == 1


def test_the_bars_come_before_any_command(rig):
    rig.enter()
    closing = rig.closing()
    rig.engine.interrupt(COIN, rig.now_ms)
    rig.wait(3 * MINUTE_MS)
    rig.quote("103")
    ticket = rig.submit(closing)
    rig.quote("103")
    assert rig.answer(ticket) is None
    rig.recover(bar(FIRST_MS, 100, 103, 96, 103))
    assert rig.answer(ticket).code == "position_closed"


def test_without_bars_live_quotes_resume(rig):
    rig.enter()
    outage(rig, bid="95")
    assert (exit_of(rig), rig.trades[0].recovered) == ([("stop", D("94.981"))], False)


def test_a_real_crash_during_an_outage_passes(rig):
    rig.enter(size=1, stop=40)
    outage(rig, bar(FIRST_MS, 100, 100, 50, 50), bid="50")
    rig.quote("50")
    assert rig.do(rig.closing()).order.fill.bid == 50


def test_a_loss_before_a_midnight_that_was_missed_is_not_todays(rig):
    rig.enter(size=50)
    rig.engine.interrupt(COIN, rig.now_ms)
    rig.wait(13 * HOUR_MS)
    rig.review()
    rig.quote("90")
    rig.recover(bar(FIRST_MS, 90, 90, 90, 90))
    assert rig.account.balance < 1500
    assert rig.engine.state.days[AGENT].equity == rig.account.balance
    assert rig.account.status(rig.now_ms) == "active"
