"""When a command takes effect, and which quotes are believed."""

from decimal import Decimal as D

import pytest

from tests.support.rig import COIN, COINS, entry


def test_a_command_waits_for_a_book_stamped_after_it(rig):
    rig.now_ms += 100
    arrival_ms = rig.now_ms
    ticket = rig.submit(entry())
    rig.quote("100.5", at_ms=arrival_ms - 1)
    rig.quote("100.6", at_ms=arrival_ms)
    rig.trade("100.7")
    rig.quote("100", market=COINS[1])
    assert rig.answer(ticket) is None
    rig.quote("101")
    assert rig.answer(ticket).order.fill.ask == D("101.01")


def test_a_book_that_came_first_does_not_count_however_it_is_stamped(rig):
    rig.quote("100", at_ms=rig.now_ms + 200)
    assert rig.answer(rig.submit(entry())) is None


def test_the_releasing_quote_fires_the_stop_before_the_command(rig):
    rig.enter(max_risk=100)
    ticket = rig.submit(rig.amending(stop=95))
    rig.quote("97")
    assert (rig.answer(ticket).code, rig.trades[0].exit_reason) == ("position_closed", "stop")


def test_a_cancel_cannot_dodge_a_fill(rig):
    rig.enter(price=99)
    ticket = rig.submit(rig.cancelling())
    rig.trade("98.9")
    rig.quote("99")
    assert rig.answer(ticket).code == "order_not_waiting"


def test_one_agents_commands_keep_their_order(rig):
    first, second = rig.submit(entry()), rig.submit(entry(market=COINS[1]))
    rig.quote("100", market=COINS[1])
    assert rig.answer(second) is None
    rig.quote("100")
    assert rig.answer(first).seq < rig.answer(second).seq


def test_eight_seconds_without_a_book_refuse_the_command(rig):
    ticket = rig.submit(entry())
    rig.wait(7999)
    assert rig.answer(ticket) is None
    rig.wait(1)
    assert rig.answer(ticket).code == "stale_price"
    rig.quote("100")
    assert rig.position is None


def test_a_command_behind_one_in_a_silent_market_keeps_the_book_that_came_in_time(rig):
    rig.enter()
    silent, close = rig.submit(entry(market=COINS[1])), rig.submit(rig.closing())
    also_silent = rig.submit(entry(market=COINS[2]))
    rig.quote("101")
    rig.wait(8100)
    assert rig.answer(silent).code == rig.answer(also_silent).code == "stale_price"
    assert rig.answer(close).order.fill.bid == 101


def test_a_silent_market_is_stale_while_the_others_trade(rig):
    del rig.books[COIN]
    rig.idle(10_001)
    assert rig.answer(rig.submit(entry())).code == "stale_price"
    assert rig.enter(market=COINS[1]).position is not None


def test_a_disconnect_refuses_what_was_waiting(rig):
    ticket = rig.submit(entry())
    rig.engine.interrupt(COIN, rig.now_ms)
    assert rig.answer(ticket).code == "stale_price"


@pytest.mark.parametrize(
    ("bid", "ask"), [("0", "97"), ("97", "0"), ("-1", "97"), ("NaN", "97"), ("97", "Infinity"), ("97.5", "97")]
)
def test_a_bad_quote_triggers_nothing_and_makes_the_market_stale(rig, bid, ask):
    rig.enter()
    for _ in range(2):
        rig.quote(bid, ask, remember=False)
    assert rig.position is not None
    assert rig.answer(rig.submit(rig.closing())).code == "stale_price"
    rig.beat()
    assert rig.do(rig.closing()).trade is not None


@pytest.mark.parametrize(
    ("quotes", "stopped"),
    [
        ([("80", "a")], True),
        ([("79", "a")], False),
        ([("79", "a"), ("79", "a")], True),
        ([("79", "a"), ("78", "b")], True),
        ([("79", "a"), ("79", "b")], False),
        ([("79", "a"), ("79", "b"), ("79", "b")], True),
        ([("79", "a"), ("100", "a"), ("79", "a")], False),
        ([("125", "a"), ("79", "a")], False),
        ([("79", "a"), ("0", "a"), ("79", "a")], False),
    ],
)
def test_a_jump_counts_once_the_next_quote_confirms_it(rig, quotes, stopped):
    rig.enter()
    for bid, channel in quotes:
        rig.quote(bid, channel=channel)
    assert (rig.position is None) == stopped


def test_a_quote_with_one_side_far_away_is_unconfirmed(rig):
    rig.enter()
    rig.quote("70", "100")
    assert rig.position is not None


def test_a_lagging_channel_does_not_turn_the_price_back(rig):
    rig.enter()
    rig.quote("97", channel="slow", at_ms=rig.now_ms - 500)
    assert rig.position is not None


@pytest.mark.parametrize(("ahead_ms", "slow"), [(250, False), (251, True), (3_600_000, True)])
def test_stamps_from_the_future_stop_entries_but_not_exits(rig, ahead_ms, slow):
    rig.enter()
    rig.quote("100", at_ms=rig.now_ms + 1 + ahead_ms)
    rig.now_ms += 300
    assert rig.engine.clock_is_slow(rig.now_ms) == slow
    if slow:
        assert "clock" in rig.refusal(entry(market=COINS[1])).message
    assert rig.do(rig.closing()).trade is not None
    rig.idle(10_000)
    assert rig.enter().position is not None
