"""Targets, break-even, trails and time limits, on quotes and on bars. The figures are worked out from the rules."""

from decimal import Decimal as D

import pytest

from app.engine.commands import Amend
from app.engine.prices import Instrument
from tests.support.rig import COIN, HYPER, entry, plan

BTC = "bybit:BTCUSDT"
FEES = {BTC: (D("0.00055"), D("0.0002")), HYPER: (D("0.00045"), D("0.00015"))}


def net(market, sign, entry_price, *exits):
    """Of 0.01 entered as taker. Each exit is its size, its price and whether it was a maker's."""
    taker, maker = FEES[market]
    total = -round(D("0.01") * D(entry_price) * taker, 8)
    for qty, price, is_maker in exits:
        total += round((D(price) - D(entry_price)) * D(qty) * sign, 8)
        total -= round(D(qty) * D(price) * (maker if is_maker else taker), 8)
    return total


@pytest.fixture
def btc(rig):
    rig.engine.list_market(Instrument("bybit", "BTCUSDT", D("0.1"), D("0.001"), D("0.001"), D(5)))
    rig.quote("100000", "100000.1", BTC)
    return rig


def test_the_calculation_gives_the_published_figures():
    assert net(BTC, 1, "100020.10002", ("0.005", 102000, True), ("0.005", "100000.19596", False)) == D("8.87286851")
    assert net(BTC, 1, "100020.10002", ("0.01", "101949.606", False)) == D("18.18422642")


@pytest.mark.parametrize(
    ("market", "sign", "fill", "through", "even", "leaves_at"),
    [
        (BTC, 1, "100020.10002", "102000.1", "100020.2", "100000.19596"),
        (BTC, -1, "99980", "97999.9", "99980", "99999.996"),
        (HYPER, 1, "100021.0002", "102001", "100022", "100001.9956"),
        (HYPER, -1, "99980", "97999", "99980", "99999.996"),
    ],
)
def test_half_leaves_at_the_first_target_and_the_rest_at_break_even(btc, market, sign, fill, through, even, leaves_at):
    first, second = 100_000 + sign * 2000, 100_000 + sign * 4000
    terms = plan([second, first], breakeven_at=first)
    btc.enter("buy" if sign > 0 else "sell", "0.01", 100_000 - sign * 2000, market, plan=terms)
    btc.quote(through, through, market)
    position = btc.account.positions[market]
    assert (position.qty, position.stop, position.target) == (D("0.005"), D(even), second)
    btc.quote(even, even, market)
    assert btc.trades[0].pnl == net(market, sign, fill, ("0.005", first, True), ("0.005", leaves_at, False))


@pytest.mark.parametrize(
    ("market", "sign", "fill", "at_once", "later", "leaves_at"),
    [
        (BTC, 1, "100020.10002", "99000", "101970", "101949.606"),
        (BTC, -1, "99980", "101000.1", "97970", "97989.594"),
        (HYPER, 1, "100021.0002", "99000", "101970", "101949.606"),
        (HYPER, -1, "99980", "101001", "97970", "97989.594"),
    ],
)
def test_a_trail_of_one_percent(btc, market, sign, fill, at_once, later, leaves_at):
    outcome = btc.enter("buy" if sign > 0 else "sell", "0.01", 100_000 - sign * 2000, market, plan=plan(trail_pct=1))
    assert outcome.position.stop == D(at_once)
    for price in (100_000 + sign * 3000, 100_000 + sign * 2100):
        btc.quote(price, price, market)
        assert (btc.account.positions[market].stop, btc.account.seq) == (D(later), outcome.seq)
    btc.quote(later, later, market)
    (trade,) = btc.trades
    assert (trade.pnl, trade.risk) == (net(market, sign, fill, ("0.01", leaves_at, False)), outcome.position.risk)
    assert btc.orders[-1].fill.best == 100_000 + sign * 3000


@pytest.mark.parametrize(
    ("size", "shares", "exits", "left"),
    [
        ("0.9", [], ["0.3", "0.3", "0.3"], None),
        ("1", [], ["0.3", "0.3", "0.4"], None),
        ("0.9", [1 / 3] * 3, ["0.3", "0.3", "0.3"], None),
        ("1", ["0.25", "0.25", "0.25"], ["0.2", "0.2", "0.2"], "0.4"),
    ],
)
def test_shares_round_down_and_only_a_whole_closes_the_rest(rig, size, shares, exits, left):
    rig.enter(size=size, plan=plan([101, 102, 103], shares))
    rig.quote("101")
    assert rig.exits == []
    rig.trade("103.01")
    assert rig.exits == [("target", D(qty), price) for qty, price in zip(exits, (101, 102, 103), strict=True)]
    assert (rig.position and (rig.position.qty, rig.position.target)) == (left and (D(left), None))


def test_shares_keep_their_size_through_adds_and_closes(rig):
    rig.enter(max_risk=60, plan=plan([101, 102, 103], ["0.4", "0.4", "0.2"]))
    rig.do(rig.adding(10))
    rig.quote("101.5")
    rig.do(rig.closing(qty=13))
    rig.quote("102.5")
    assert (rig.exits, rig.trades[0].exit_reason) == (
        [("target", 4, 101), ("market", 13, D("101.5")), ("target", 3, 102)],
        "target",
    )


def test_an_amend_changes_only_what_it_names(rig):
    rig.enter(plan=plan([103, 106], breakeven_at=104, trail_pct=3, trail_from=105, max_hold_ms=5000))
    before = rig.position.plan
    assert rig.do(rig.amending(stop="98.5")).position.plan == before
    assert rig.do(rig.amending(plan=plan(trail_pct=2))).position.plan.trail.start == 105
    position = rig.do(rig.amending(target=107, plan=plan(clear_breakeven=True, clear_max_hold=True))).position
    assert (position.target, position.plan.targets, position.plan.breakeven_at) == (107, (), None)
    assert rig.refusal(rig.amending(plan=plan(clear_max_hold=True))).field == "clear_max_hold"
    assert rig.refusal(rig.amending(plan=plan(trail_pct=1, clear_trail=True))).field == "clear_trail"
    rig.quote("104.99")
    assert rig.position.stop == D("98.5")
    rig.quote("105")
    assert rig.position.stop == D("102.9")


def test_a_trail_only_tightens_and_leaves_its_stop_when_cleared(rig):
    rig.enter(plan=plan(trail_pct=1))
    rig.quote("110")
    assert "108.9" in rig.refusal(rig.amending(stop=105)).message
    assert rig.refusal(rig.amending(plan=plan(breakeven_at=111))).field == "breakeven_at"
    assert rig.do(rig.amending(plan=plan(trail_pct=5))).position.stop == D("108.9")
    rig.do(rig.amending(plan=plan(clear_trail=True)))
    rig.quote("120")
    assert rig.position.stop == D("108.9")
    assert rig.refusal(rig.amending(stop=97)).code == "risk_budget_exceeded"


def test_over_a_limit_a_trail_may_be_set_only_if_it_tightens(rig):
    rig.enter()
    for terms in (plan(trail_pct=5), plan([103], trail_pct=1), plan(trail_pct=1, max_hold_ms=1)):
        assert rig.refusal(Amend(rig.position.id, plan=terms, tighten_only=True)).code == "rate_limited"
    assert rig.do(Amend(rig.position.id, plan=plan(trail_pct=1), tighten_only=True)).position.stop == 99


def test_break_even_waits_if_a_jump_has_put_the_entry_beyond_it(rig):
    rig.enter(price=101, type="breakout", stop=99, max_risk=60, plan=plan(breakeven_at=102))
    rig.quote("102.99")
    assert (rig.position.entry_price, rig.position.stop) == (D("103.0206"), 99)
    rig.quote("103.04")
    assert rig.position.stop == D("103.03")


def test_max_hold_counts_from_the_fill_and_waits_for_a_quote(rig):
    rig.enter(price=99, plan=plan(max_hold_ms=5000))
    rig.idle(6000)
    rig.quote("98.9")
    rig.idle(4900)
    rig.wait(200)
    rig.trade("99")
    assert rig.trades == []
    rig.quote("99.5")
    assert (rig.exits, rig.trades[0].exit_reason) == ([("market", 10, D("99.5"))], "time")


def test_stop_pct_and_risk_pct(rig):
    # 2% below the ask. 1% of 2,000 over a loss of 2.1485002 a coin.
    order = rig.enter(size=1, unit="risk_pct", stop=None, stop_pct=2, dry_run=True).order
    assert (order.stop, order.qty) == (98, D("9.3"))
    assert rig.enter("sell", stop=None, stop_pct=2, dry_run=True).order.stop == D("101.98")
    assert rig.enter(price=90, stop=None, stop_pct=2, dry_run=True).order.stop == D("88.2")
    assert rig.enter(price=110, stop=None, stop_pct=2, dry_run=True).order.stop == 98
    assert rig.refusal(entry(stop=None, stop_pct="0.001")).field == "stop_pct"


@pytest.mark.parametrize(
    ("terms", "bars", "exits"),
    [
        # The high of 110 moves the stop to 108.9 only after the bar, whose low it does not meet.
        (plan(trail_pct=1), [(100, 110, "99.5", 109), (109, "109.5", 105, 106)], [("stop", 10, D("108.9"))]),
        (plan(trail_pct=1), [(100, 110, 99, 109)], [("stop", 10, 99)]),
        # The close has passed the moved stop, so it fills at the next open, wherever that is.
        (plan(trail_pct=1), [(100, 110, "99.5", 104), (103, 120, 103, 120)], [("stop", 10, 103)]),
        (plan(trail_pct=1), [(100, 110, "99.5", 104), (109, 120, 109, 120)], [("stop", 10, 109)]),
        (plan(breakeven_at=102), [(100, 103, 99, 101), (101, 101, 99, 99)], [("stop", 10, D("100.02"))]),
        (plan(breakeven_at=102), [(100, 103, 99, "99.5"), ("99.6", 105, "99.6", 105)], [("stop", 10, D("99.6"))]),
        (plan([101, 102]), [(100, 103, 98, 103)], [("stop", 10, 98)]),
        (plan([101, 102]), [(100, 103, 99, 99)], [("target", 5, 101), ("target", 5, 102)]),
        (plan(max_hold_ms=90_000), [(100, 101, 99, 100), ("100.5", 101, 90, 91)], [("market", 10, D("100.5"))]),
    ],
)
def test_a_bar_is_tested_against_the_stop_that_stood_when_it_began(rig, terms, bars, exits):
    rig.enter(plan=terms)
    rig.play(*bars)
    assert rig.exits == exits


@pytest.mark.parametrize(
    ("targets", "close", "exits"),
    [
        ([102], "109.5", [("target", 10, 102)]),
        ([102], 104, [("target", 10, 102)]),
        ([102, 120], "109.5", [("target", 5, 102), ("stop", 5, D("108.9"))]),
    ],
)
def test_a_stop_that_has_trailed_past_a_target_does_not_pay_more_than_the_target(rig, targets, close, exits):
    # The bar of the entry fills no target, but its high moves the stop to 108.9.
    rig.idle(59_000)
    rig.submit(entry(plan=plan(targets, trail_pct=1)))
    rig.play((100, 110, "99.5", close), (close, close, 103, 103))
    assert rig.exits == exits


def test_a_command_at_the_open_does_not_let_the_open_move_the_stop(rig):
    rig.enter(plan=plan(trail_pct=1))
    rig.play((100, 100, "99.5", 100))
    rig.submit(rig.closing(qty=1))
    rig.play((105, 105, 102, 105))
    assert (rig.account.positions[COIN].qty, rig.position.stop) == (9, D("103.95"))
