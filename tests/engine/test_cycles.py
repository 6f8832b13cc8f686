"""Fills at the cycle's price. The fee is 0.1%, the capital $10,000, and there is nothing to borrow."""

from decimal import Decimal as D

import pytest

from app.engine.commands import Close, Open
from app.engine.prices import Settlement, Split
from tests.support.contest_rig import CYCLE_MS, ContestRig, season
from tests.support.rig import COIN, COINS, NOON_MS, bar, entry, recover


@pytest.fixture
def rig():
    return ContestRig()


@pytest.mark.parametrize("live", ["100", "107", "96"])
@pytest.mark.parametrize(("side", "stop"), [("buy", 90), ("sell", 110)])
def test_an_entry_fills_at_once_at_the_fixed_mid_wherever_the_live_price_is(rig, live, side, stop):
    rig.mid(live)
    fill = rig.answer(rig.submit(entry(side, 10, stop))).order.fill
    assert (fill.price, fill.fee, fill.basis, fill.bid, fill.ask) == (100, 1, "cycle", 100, 100)


def test_a_slow_agent_gets_the_sizes_and_prices_of_a_fast_one(rig):
    def trade(agent):
        rig.do(Open(), agent)
        orders = [rig.do(entry(size=50, stop=80, market=coin, unit="equity_pct"), agent).order for coin in COINS[:2]]
        return [(order.qty, order.fill.price, order.fill.fee) for order in orders]

    fast = trade(1)
    rig.mid(110)
    rig.idle(CYCLE_MS - 1000)
    assert trade(2) == fast


def test_adds_and_closes_fill_at_the_price_of_their_own_cycle(rig):
    rig.enter(stop=90, max_risk=500)
    rig.mid(104)
    assert rig.do(rig.adding(10)).order.fill.price == 100
    rig.next_cycle()
    rig.mid(99)
    assert rig.do(rig.closing()).trade.pnl == 20 * 4 - 2 - D("2.08")


def test_a_cycle_is_fixed_only_once(rig):
    rig.mid(104)
    rig.engine.fix_cycle(rig.now_ms)
    assert rig.enter().order.fill.price == 100


def test_a_command_waits_for_its_cycle_to_be_fixed_and_never_takes_the_last_ones_price(rig):
    rig.mid(104)
    rig.idle(CYCLE_MS)
    ticket = rig.submit(entry())
    assert rig.answer(ticket) is None
    rig.engine.fix_cycle(rig.now_ms)
    assert rig.answer(ticket).order.fill.price == 104


def test_a_command_is_refused_if_its_cycle_is_not_fixed_in_time():
    rig = ContestRig(fixed=False)
    ticket = rig.submit(entry())
    rig.wait(8000)
    assert rig.answer(ticket).code == "stale_price"


def test_a_command_for_an_earlier_cycle_is_refused(rig):
    position = rig.enter(cycle_ms=NOON_MS).position
    rig.next_cycle()
    assert rig.refusal(Close(position.id, cycle_ms=NOON_MS)).code == "cycle_over"
    assert rig.do(Close(position.id, cycle_ms=NOON_MS + CYCLE_MS)).trade is not None


def test_a_market_that_was_stale_at_the_fixing_gets_one_late_price_which_no_snapshot_holds():
    rig = ContestRig(fixed=False)
    rig.engine.interrupt(COIN, rig.now_ms)
    rig.engine.fix_cycle(rig.now_ms)
    assert rig.answer(rig.submit(entry())).code == "stale_price"
    assert rig.enter(market=COINS[1], cycle_ms=NOON_MS).position is not None
    rig.mid(103)
    waiting = rig.submit(entry())
    assert rig.answer(waiting) is None
    for live in (103, 105):
        rig.mid(live)
        rig.engine.fix_cycle(rig.now_ms)
    assert rig.answer(waiting).order.fill.price == 103
    assert (COIN in rig.engine.state.cycle.snapshot_prices(), len(rig.engine.state.cycle.late_ms)) == (False, 1)
    refusal = rig.refusal(Close(rig.position.id, cycle_ms=NOON_MS))
    assert (refusal.code, "2026-03-02T18:00:00" in refusal.hint) == ("no_cycle_price", True)
    assert rig.do(rig.closing()).trade.exit_price == 103


def test_a_stop_that_fired_before_a_late_price_does_not_bar_that_price(rig):
    rig.enter(stop=98)
    rig.engine.interrupt(COIN, rig.now_ms)
    del rig.books[COIN]
    rig.next_cycle()
    rig.mid(96)
    rig.recover()
    rig.engine.fix_cycle(rig.now_ms)
    assert (rig.trades[0].exit_reason, rig.enter(stop=90).order.fill.price) == ("stop", 96)


def test_a_price_from_before_a_split_is_not_traded_at_after_it(rig):
    rig.enter(stop=90)
    rig.engine.interrupt(COIN, rig.now_ms)
    rig.mid(26)
    recover(rig.engine, rig.engine.gaps.pop(), [], rig.now_ms, [Split(COIN, rig.now_ms, 4, 1)])
    rig.engine.fix_cycle(rig.now_ms)
    assert rig.do(rig.closing()).trade.pnl == 40 * 26 - 1000 - 1 - D("1.04")


def test_nothing_fills_at_the_cycles_price_while_stops_are_not_being_watched(rig):
    rig.enter()
    rig.engine.interrupt(COIN, rig.now_ms)
    assert rig.answer(rig.submit(rig.closing())).code == "stale_price"


def test_an_entry_whose_stop_the_live_price_has_passed_fills_and_is_stopped_at_the_live_price(rig):
    rig.mid(95)
    rig.enter(stop=98)
    (trade,) = rig.trades
    assert (trade.entry_price, trade.exit_price, trade.exit_reason) == (100, D("94.99"), "stop")


@pytest.mark.parametrize(
    ("kind", "price", "live", "filled_at", "basis"),
    [
        ("limit", 101, 107, "100", "cycle"),
        ("breakout", 99, 96, "100", "cycle"),
        ("limit", 99, 96, "99", "quote"),
        ("breakout", 101, 107, "107.01", "quote"),
    ],
)
def test_a_priced_entry_fills_at_the_cycles_price_if_that_reaches_it_and_else_on_live_quotes(
    rig, kind, price, live, filled_at, basis
):
    rig.mid(live)
    rig.enter(stop=90, type=kind, price=price)
    assert (rig.orders[-1].fill.price, rig.orders[-1].fill.basis) == (D(filled_at), basis)


@pytest.mark.parametrize("way_out", ["target", "stop"])
def test_after_leaving_at_a_live_price_the_cycles_price_cannot_be_had_again(rig, way_out):
    rig.mid(107)
    rig.enter(target=105 if way_out == "target" else None)
    if way_out == "stop":
        rig.do(rig.amending(stop="106.9"))
        rig.mid("106.9")
    assert rig.trades[0].pnl > 0
    assert rig.refusal(entry()).code == "no_cycle_price"
    rig.do(Open(), agent=2)
    assert rig.do(entry(), agent=2).order.fill.price == 100
    rig.next_cycle()
    assert rig.enter().order.fill.price == D(107 if way_out == "target" else "106.9")


def test_what_was_bought_at_a_later_live_price_cannot_be_sold_at_the_cycles(rig):
    rig.mid(94)
    rig.enter(stop=90, price=95, max_risk=500)
    assert {rig.refusal(command).code for command in (rig.closing(), rig.adding(1))} == {"no_cycle_price"}
    assert rig.do(rig.amending(stop=93)).position.stop == 93


def test_going_in_and_out_at_the_cycles_price_only_costs_fees(rig):
    rig.mid(107)
    for _ in range(2):
        rig.enter()
        rig.do(rig.closing())
    assert rig.account.balance == 10_000 - 4


@pytest.mark.parametrize("shares", [[100], [50, 50], [25, 25, 25, 25]])
def test_without_leverage_shares_that_add_up_to_the_whole_all_fit_with_their_fees(rig, shares):
    for coin, share in zip(COINS, shares, strict=False):
        rig.enter(size=share, market=coin, unit="equity_pct")
    value = sum(position.qty * 100 for position in rig.account.positions.values())
    assert 9950 < value <= rig.equity


def test_a_context_market_takes_no_entries():
    assert ContestRig(season(context=("C0",))).refusal(entry()).code == "unknown_market"


def test_no_funding_is_charged(rig):
    rig.enter()
    rig.idle(1000)
    rig.engine.fund(
        Settlement(COIN, rig.now_ms, D("0.01"), D(100), "mark"), rig.engine.holdings_at(COIN, rig.now_ms), 0
    )
    assert "FundingBooked" not in rig.events


def test_on_bars_a_command_fills_at_the_next_open_and_not_at_an_older_price(rig):
    rig.engine.on_bars([bar(NOON_MS + 60_000, 100, 104, 100, 104)])
    rig.now_ms = NOON_MS + 119_999
    ticket = rig.submit(entry())
    rig.engine.on_bars([bar(NOON_MS + 120_000, 105, 106, 104, 106)])
    assert rig.answer(ticket).order.fill.price == 105
