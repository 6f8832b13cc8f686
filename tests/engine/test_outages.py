"""Owed bars: who waits for them, for how long, and what they do when they come late or never."""

from decimal import Decimal as D

import msgspec
import pytest

from app.engine.commands import Cancel, Close, Freeze, Open
from app.engine.debts import DebtState
from app.engine.engine import Engine
from app.engine.prices import Split
from app.engine.times import MINUTE_MS
from tests.support.rig import AGENT, COIN, COINS, NOON_MS, bar, entry

FIRST_MS = NOON_MS + MINUTE_MS
CROSSING = bar(FIRST_MS, 100, 100, 96, 100)
QUIET = bar(FIRST_MS, 100, 101, 99, 100)
# 98, less 0.02% of slippage.
AT_THE_STOP = D("97.9804")
OTHER = 2


def lose_feed(rig, bid="100", minutes=3):
    """The feed comes back at `bid`, and its bars are owed."""
    rig.engine.interrupt(COIN, rig.now_ms)
    rig.wait(minutes * MINUTE_MS)
    rig.quote(bid)
    rig.engine.resume(rig.engine.gaps.pop(), rig.now_ms)


def pass_time(rig, seconds):
    for _ in range(seconds // 5):
        rig.wait(5000 - len(rig.books))
        rig.beat()
    rig.wait(0)


def bars_come(rig, *bars, whole=True):
    return rig.engine.settle(COIN, rig.engine.owed_span(COIN), bars, rig.now_ms, lambda gap: whole)


def restart(rig):
    """A new engine from what the old one has handed out for storing."""
    old = rig.engine
    stored = msgspec.json.encode(old.state.changes.debts.get(COIN) or rig.debts[COIN])
    rig.engine = Engine(old.rules)
    for market in old.state.markets.values():
        rig.engine.restore_market(market.state())
    for agent, account in old.state.accounts.items():
        rig.engine.state.restore(account, old.state.days[agent])
    rig.engine.restore_debts(COIN, msgspec.json.decode(stored, type=list[DebtState]))


def outcome(rig):
    (trade,) = rig.trades
    return trade.exit_reason, trade.exit_price, trade.recovered, trade.unwatched


def test_only_those_with_something_there_wait_and_only_there(rig):
    rig.enter()
    rig.do(Open(), OTHER)
    lose_feed(rig)
    assert rig.do(entry(), OTHER).position
    assert rig.enter(market=COINS[1]).position
    ticket = rig.submit(rig.closing())
    pass_time(rig, 10)
    assert rig.answer(ticket).code == "stale_price"
    bars_come(rig, CROSSING)
    assert outcome(rig) == ("stop", AT_THE_STOP, True, False)
    assert COIN in rig.engine.state.accounts[OTHER].positions


def test_a_live_target_cannot_overtake_a_stop_in_the_owed_bars(rig):
    rig.enter(target=104)
    lose_feed(rig, "105")
    pass_time(rig, 290)
    assert rig.trades == []
    bars_come(rig, CROSSING)
    assert outcome(rig) == ("stop", AT_THE_STOP, True, False)


def test_a_stop_crossed_during_the_wait_fills_at_that_quote_and_time(rig):
    rig.enter()
    lose_feed(rig)
    rig.quote("97")
    crossed_ms = rig.now_ms
    rig.quote("100")
    pass_time(rig, 30)
    # The gap's last bar shows the same fall, and must not turn it into a fill at the stop.
    bars_come(rig, QUIET, bar(NOON_MS + 3 * MINUTE_MS, 100, 100, 97, 100))
    assert outcome(rig) == ("stop", D("96.9806"), False, False)
    assert rig.trades[0].closed_ms == crossed_ms


def test_a_last_bar_that_reaches_both_stop_and_target_fills_the_stop(rig):
    rig.enter(target=104)
    lose_feed(rig)
    rig.quote("105")
    rig.quote("96")
    bars_come(rig, QUIET, bar(NOON_MS + 3 * MINUTE_MS, 100, 105, 96, 96))
    assert outcome(rig) == ("stop", AT_THE_STOP, True, False)


def test_an_entry_that_the_wait_passed_before_its_expiry_fills(rig):
    rig.enter(price=99, stop=95, expires_in_ms=4 * MINUTE_MS)
    lose_feed(rig)
    rig.quote("98.5")
    rig.quote("100")
    pass_time(rig, 120)
    bars_come(rig, bar(FIRST_MS, 100, 100, 100, 100))
    assert rig.position.entry_price == 99


def test_two_gaps_are_one_request_and_spare_whoever_entered_between_them(rig):
    rig.enter()
    rig.do(Open(), OTHER)
    lose_feed(rig)
    rig.do(entry(), OTHER)
    lose_feed(rig)
    assert rig.engine.owed_span(COIN)[1] == rig.now_ms
    bars_come(rig, CROSSING, bar(NOON_MS + 5 * MINUTE_MS, 100, 100, 99, 100))
    assert outcome(rig) == ("stop", AT_THE_STOP, True, False)
    assert COIN in rig.engine.state.accounts[OTHER].positions
    assert rig.engine.owed_span(COIN) is None


def test_a_price_far_past_the_stop_does_not_bust_an_account_that_waits(rig):
    rig.enter(size=350, stop="99.85")
    lose_feed(rig, "90")
    rig.review()
    rig.do(Freeze())
    assert "AccountBust" not in rig.events
    assert rig.position is not None
    bars_come(rig, bar(FIRST_MS, 100, 100, 90, 90))
    assert outcome(rig) == ("stop", D("99.83003"), True, False)
    assert not rig.account.bust


def test_the_wait_ends_after_five_minutes_however_many_gaps_follow(rig):
    rig.enter()
    lose_feed(rig)
    pass_time(rig, 200)
    lose_feed(rig, minutes=1)
    pass_time(rig, 45)
    trade = rig.do(rig.closing()).trade
    assert (trade.exit_reason, trade.unwatched) == ("close", True)
    assert rig.engine.owed_span(COIN) is None


def test_a_stop_crossed_during_a_wait_in_vain_fills_unwatched(rig):
    rig.enter()
    lose_feed(rig, "95")
    rig.quote("100")
    pass_time(rig, 305)
    assert outcome(rig) == ("stop", D("94.981"), False, True)


@pytest.mark.parametrize("new_stop", [None, 99, 94])
def test_late_bars_meet_the_stop_that_stood_then(rig, new_stop):
    rig.enter(max_risk=100)
    lose_feed(rig)
    pass_time(rig, 305)
    rig.do(rig.amending(stop=new_stop))
    bars_come(rig, CROSSING)
    assert outcome(rig) == ("stop", AT_THE_STOP, True, False)
    assert rig.orders[-1].price >= 98


def test_late_bars_spare_a_stop_that_was_tightened_since(rig):
    rig.enter()
    lose_feed(rig)
    pass_time(rig, 305)
    rig.do(rig.amending(stop="99.5"))
    bars_come(rig, QUIET)
    trade = rig.do(rig.closing()).trade
    assert (trade.exit_reason, trade.unwatched) == ("close", False)


def test_size_added_since_cannot_leave_at_the_old_stop(rig):
    rig.enter(max_risk=100)
    lose_feed(rig)
    pass_time(rig, 305)
    rig.do(rig.amending(stop=95))
    rig.quote("96")
    rig.do(rig.adding(5))
    bars_come(rig, CROSSING)
    exits = [(order.qty, order.fill.price) for order in rig.orders if order.intent == "exit"]
    assert exits == [(5, D("95.9808")), (10, AT_THE_STOP)]


def test_late_bars_leave_the_next_trade_alone(rig):
    rig.enter()
    lose_feed(rig)
    pass_time(rig, 305)
    rig.do(rig.closing())
    rig.enter()
    bars_come(rig, CROSSING, whole=False)
    assert not rig.position.unwatched


def test_late_bars_cancel_the_entry_that_they_passed(rig):
    rig.enter(price=99, stop=95)
    lose_feed(rig)
    pass_time(rig, 305)
    bars_come(rig, CROSSING)
    assert rig.orders[-1].cancel_reason == "feed_gap"


def test_bars_that_never_come_mark_the_position_and_its_trade(rig):
    rig.enter()
    lose_feed(rig)
    (gap,) = bars_come(rig, whole=False)
    assert rig.events[-1] == "PositionAmended"
    assert msgspec.structs.astuple(rig.entries[-1].event.unwatched) == (gap.from_ms, gap.to_ms)
    assert rig.do(rig.closing()).trade.unwatched


def test_a_bar_that_cannot_say_whether_the_stop_came_first_marks_the_position(rig):
    rig.enter()
    lose_feed(rig)
    bars_come(rig, bar(NOON_MS, 100, 100, 96, 100))
    assert rig.position.unwatched


def test_after_a_restart_bars_are_owed_for_the_wait_too(rig):
    rig.enter()
    lose_feed(rig)
    pass_time(rig, 120)
    restart(rig)
    lose_feed(rig, minutes=24 * 60)
    rig.wait(1000)
    bars_come(rig, bar(NOON_MS + 4 * MINUTE_MS, 100, 100, 96, 100))
    assert outcome(rig) == ("stop", AT_THE_STOP, True, False)


def test_after_a_restart_nobody_waits_for_bars_that_can_change_nothing(rig):
    rig.enter()
    lose_feed(rig)
    first_span = rig.engine.owed_span(COIN)
    lose_feed(rig)
    rig.engine.settle(COIN, first_span, [CROSSING], rig.now_ms, lambda gap: True)
    restart(rig)
    pass_time(rig, 5)
    assert not rig.engine.gaps
    assert rig.enter().position
    assert not rig.engine.state.markets[COIN].debts


def test_an_account_that_was_set_aside_meets_its_stop_after_a_restart(rig):
    rig.enter()
    rig.engine.state.fail(AGENT, RuntimeError("a fault in the engine"))
    pass_time(rig, 65)
    rig.quote("96")
    rig.quote("100")
    pass_time(rig, 600)
    assert rig.engine.awaiting_bars(COIN, rig.now_ms) == {AGENT}
    restart(rig)
    lose_feed(rig)
    bars_come(rig, CROSSING)
    assert outcome(rig) == ("stop", AT_THE_STOP, True, False)


def test_funding_waits_only_for_bars_from_before_its_settlement(rig):
    rig.enter()
    before_ms = rig.now_ms - 100
    lose_feed(rig)
    assert rig.engine.awaiting_bars(COIN, before_ms) == set()
    assert rig.engine.awaiting_bars(COIN, FIRST_MS) == {AGENT}
    bars_come(rig, QUIET)
    assert rig.engine.awaiting_bars(COIN, FIRST_MS) == set()


def test_bars_in_new_shares_are_not_held_against_an_old_stop(rig):
    rig.enter()
    lose_feed(rig)
    pass_time(rig, 305)
    rig.engine.interrupt(COIN, rig.now_ms)
    rig.wait(MINUTE_MS)
    rig.quote("25")
    rig.engine.resume(rig.engine.gaps.pop(), rig.now_ms, [Split(COIN, rig.now_ms, 4, 1)])
    bars_come(rig, bar(FIRST_MS, 25, 25, 25, 25))
    assert (rig.position.stop, rig.position.unwatched) == (D("24.5"), True)


def test_an_order_that_has_ended_leaves_no_expiry_behind(rig):
    for _ in range(20):
        order = rig.enter(price=99, stop=95, expires_in_ms=10**10).order
        rig.do(Cancel(order.id))
    rig.enter(price=99, stop=95, expires_in_ms=10**10)
    rig.quote("98")
    rig.do(Close(rig.position.id))
    assert len(rig.engine.state._expiries) == 0
