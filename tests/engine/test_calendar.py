"""An exchange's hours, splits, and a contest's start and end."""

from decimal import Decimal as D

import pytest

from app.engine.commands import Freeze
from app.engine.prices import Split
from app.engine.times import HOUR_MS, MINUTE_MS
from tests.support.contest_rig import OPEN_MS, ContestRig, season
from tests.support.rig import COIN, COINS, NOON_MS, bar, entry, recover

END_MS = NOON_MS + 2 * HOUR_MS


@pytest.fixture
def rig():
    return ContestRig()


def test_a_closed_market_fills_nothing_and_says_when_it_opens(rig):
    rig.enter(max_risk=100)
    rig.close_exchange()
    for command in (rig.closing(), rig.adding(1), entry()):
        refusal = rig.refusal(command)
        assert (refusal.code, "2026-03-03T06:00:00" in refusal.message) == ("market_closed", True)
    assert rig.do(rig.amending(stop=99)).position.stop == 99
    rig.do(Freeze())
    assert rig.position is not None


def test_a_stop_cannot_be_moved_overnight_until_the_day_has_been_watched_to_its_close(rig):
    rig.enter(max_risk=100)
    rig.close_exchange()
    rig.engine.interrupt(COIN, rig.now_ms)
    assert rig.refusal(rig.amending(stop=95)).code == "stale_price"


@pytest.mark.parametrize(("bars", "price"), [([bar(OPEN_MS, 91, 93, 90, 92)], "91"), ([], "91.99")])
def test_a_stop_that_is_gapped_overnight_fills_at_the_open_or_without_bars_at_the_first_quote(rig, bars, price):
    rig.enter()
    rig.close_exchange()
    rig.open_exchange(92, *bars)
    (trade,) = rig.trades
    assert (trade.exit_price, trade.exit_reason, trade.recovered) == (D(price), "stop", False)


def test_a_night_is_no_outage_so_the_open_fills_a_waiting_entry(rig):
    rig.enter(price=97, stop=90)
    rig.close_exchange()
    rig.open_exchange(98, bar(OPEN_MS, 98, 99, 96, 98))
    assert rig.position.entry_price == 97


def test_a_first_quote_long_after_the_open_is_an_outage(rig):
    rig.enter()
    rig.close_exchange()
    rig.wait(OPEN_MS + HOUR_MS - rig.now_ms)
    rig.mid(100)
    assert rig.engine.gaps[0].is_outage


@pytest.mark.parametrize(
    ("new", "old", "qty", "stop", "target"),
    [
        (4, 1, "40", "22.5", "30"),
        (3, 1, "30", "30", "40"),
        (3, 2, "15", "60", "80"),
        (1, 3, "3.3333333333333333", "270", "360"),
        (7, 1, "70", "12.85714286", "17.14285714"),
    ],
)
def test_a_split_rescales_a_position_once_and_is_neither_profit_nor_loss(rig, new, old, qty, stop, target):
    rig.enter(stop=90, target=120)
    rig.mid(105)
    rig.close_exchange()
    before, split = rig.position, Split(COIN, OPEN_MS, new, old)
    rig.open_exchange(D(105) * old / new, splits=[split, split])
    assert (rig.position.qty, rig.position.stop, rig.position.target) == (D(qty), D(stop), D(target))
    assert (rig.position.risk, round(rig.equity, 8)) == (before.risk, 10_000 - 1 + 50)
    assert (rig.events.count("PositionSplit"), rig.trades) == (1, [])


def test_a_price_from_after_a_split_is_not_believed_before_the_split_is_known(rig):
    rig.enter(stop=90)
    rig.close_exchange()
    rig.wait(OPEN_MS - rig.now_ms)
    for _ in range(3):
        rig.mid(25)
    assert (rig.equity, rig.trades) == (9999, [])


def test_a_stop_out_after_a_split_is_still_one_r(rig):
    rig.enter(stop=90)
    rig.close_exchange()
    rig.open_exchange(23, bar(OPEN_MS, 24, 24, 22, 23), splits=[Split(COIN, OPEN_MS, 4, 1)])
    (trade,) = rig.trades
    assert (trade.qty, trade.entry_price, trade.exit_price, trade.r) == (40, 25, D("22.5"), -1)


def test_a_split_rescales_a_waiting_entry(rig):
    rig.enter(price=96, stop=90, target=120)
    rig.close_exchange()
    rig.open_exchange(50, splits=[Split(COIN, OPEN_MS, 2, 1)])
    (order,) = rig.account.orders_in(COIN)
    assert (order.qty, order.price, order.stop, order.target) == (20, 48, 45, 60)


def test_no_entry_is_taken_before_the_start():
    rig = ContestRig(season(start_ms=NOON_MS + HOUR_MS))
    assert rig.refusal(entry()).code == "not_started"
    rig.idle(HOUR_MS)
    assert rig.enter().position is not None


def test_at_the_end_everything_closes_at_the_last_price_before_it_and_nothing_trades_afterwards():
    rig = ContestRig(season(end_ms=END_MS))
    rig.enter(stop=95)
    rig.enter(market=COINS[1], price=90, stop=80)
    rig.mid(103)
    rig.idle(END_MS - 100 - rig.now_ms)
    rig.wait(200)
    rig.mid(94)
    rig.trade(85, COINS[1])
    assert {rig.refusal(command).code for command in (rig.closing(), entry(market=COINS[2]))} == {"season_over"}
    rig.engine.end()
    assert not rig.engine.state.has_ended

    for coin in COINS:
        rig.engine.close_out(coin)
    (trade,) = rig.trades
    assert (trade.exit_price, trade.exit_reason, trade.closed_ms) == (103, "ended", END_MS - 1)
    assert (rig.orders[-1].cancel_reason, rig.account.balance) == ("ended", 10_000 + 30 - 1 - D("1.03"))
    rig.engine.end()
    assert rig.engine.drain().ended_ms == END_MS
    final = rig.account
    rig.do(Freeze())
    assert rig.account == final


@pytest.mark.parametrize(("low", "price", "reason"), [(99, 102, "ended"), (94, 95, "stop")])
def test_an_outage_over_the_end_is_played_up_to_the_end_and_no_further(low, price, reason):
    rig = ContestRig(season(end_ms=END_MS))
    rig.enter(stop=95)
    rig.wait(3 * HOUR_MS)
    gap = rig.engine.state.markets[COIN].gap_until(END_MS - 1)
    recover(rig.engine, gap, [bar(END_MS - MINUTE_MS, 100, 103, low, 102), bar(END_MS, 102, 102, 50, 50)], rig.now_ms)
    rig.engine.close_out(COIN)
    assert [(trade.exit_price, trade.exit_reason) for trade in rig.trades] == [(price, reason)]


def test_a_history_of_bars_ends_with_its_contest():
    rig = ContestRig(season(end_ms=END_MS))
    rig.enter(stop=95)
    rig.engine.on_bars([bar(END_MS - MINUTE_MS, 100, 103, 99, 102)])
    rig.engine.on_bars([bar(END_MS, 102, 102, 50, 50)])
    assert (rig.trades[0].exit_price, rig.engine.state.has_ended) == (102, True)
