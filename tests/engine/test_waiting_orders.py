"""Waiting adds, pairs of entries, amended orders, reversals and closing everything."""

from decimal import Decimal as D

import pytest

from app.engine.commands import AmendOrder, Cancel, CloseAll, SetAlert
from app.engine.risk import exposure
from app.runtime.bus.messages import Replies, Reply, Requests, pack, read_message, read_requests
from app.store.idempotency import Receipt, Submission
from app.store.ledger import GENESIS
from tests.support.rig import COIN, COINS, RULES, bar, entry, plan

OTHER = COINS[1]


def cancelled(rig):
    return [order.cancel_reason for order in rig.orders if order.status == "cancelled"]


def stake(rig):
    return exposure(rig.account, rig.engine.state.mids, RULES)


def test_a_waiting_add_counts_as_filled_against_the_trades_risk(rig):
    # The entry loses 21.485002 at 98, and each coin added at 99 loses 1.09328922.
    rig.enter(max_risk=35)
    order = rig.do(rig.adding(10, price=99)).order
    assert (order.status, order.position_id) == ("waiting", rig.position.id)
    assert (stake(rig).loss_at_stops, stake(rig).count) == (D("21.4850022") + D("10.9328922"), 1)
    refusal = rig.refusal(rig.adding(5, price=99))
    assert (refusal.code, refusal.hint) == ("risk_budget_exceeded", "largest qty: 2.3")
    assert rig.refusal(rig.adding(2)).hint == "largest qty: 1.2"
    assert rig.refusal(rig.amending(stop=97)).hint == "widest stop: 97.88"
    rig.quote("98.98")
    assert (rig.position.qty, rig.orders[-1].fill.liquidity, rig.position.risk) == (20, "maker", 35)
    rig.quote("98")
    assert rig.trades[0].pnl == -D("32.4178944")


def test_open_profit_does_not_fund_a_waiting_add(rig):
    rig.enter()
    rig.quote("110")
    rig.do(rig.amending(stop=109))
    refusal = rig.refusal(rig.adding(5, price=111, type="breakout"))
    assert (refusal.code, "afresh at 111" in refusal.message) == ("risk_budget_exceeded", True)


def test_an_add_can_be_sized_by_risk(rig):
    rig.enter(max_risk=60)
    assert rig.do(rig.adding(11, price=99, unit="risk")).order.qty == 10
    assert rig.do(rig.adding(11, unit="risk")).order.qty == D("5.1")


def test_four_adds_can_wait_and_all_end_with_the_trade(rig):
    rig.enter(max_risk=60, target=104)
    assert rig.refusal(rig.adding(1, price=98)).code == "stop_wrong_side"
    assert rig.refusal(rig.adding(1, price=104, type="breakout")).code == "target_wrong_side"
    for price in ("99.5", "99.4", "99.3", "99.2"):
        rig.do(rig.adding(1, price=price))
    assert rig.refusal(rig.adding(1, price=99)).field == "price"
    rig.do(rig.closing())
    assert (cancelled(rig), rig.account.orders) == (["position_closed"] * 4, {})


def test_an_add_that_a_jump_has_made_too_risky_is_cancelled(rig):
    rig.enter(max_risk=65)
    rig.do(rig.adding(10, price=101, type="breakout"))
    rig.quote("103")
    assert (rig.position.qty, cancelled(rig)) == (10, ["risk_budget_exceeded"])


def test_an_add_that_the_stop_has_trailed_past_never_fills(rig):
    rig.enter(max_risk=60, plan=plan(trail_pct=2))
    rig.do(rig.adding(10, price=99))
    rig.quote("105")
    rig.trade("98")
    rig.quote("97")
    assert (rig.exits, cancelled(rig)) == ([("stop", 10, 97)], ["position_closed"])


@pytest.mark.parametrize(
    ("prices", "exits"),
    [
        ((100, 105, "98.5", 100), []),
        ((100, 105, 97, 100), [("stop", 20, 98)]),
        ((105, 105, 97, 100), [("target", 10, 104)]),
    ],
)
def test_the_bar_of_an_add_can_reach_its_stop_and_not_its_target(rig, prices, exits):
    rig.enter(max_risk=60, target=104)
    rig.do(rig.adding(10, price=99))
    rig.play(prices)
    assert rig.exits == exits


def bracket(rig, market=COIN):
    first = rig.enter(price=101, type="breakout", stop=96).order
    return first, rig.enter("sell", 20, 104, market, price=99, type="breakout", oco=first.id).order


@pytest.mark.parametrize("market", [COIN, OTHER])
@pytest.mark.parametrize("winner", [0, 1])
def test_the_first_of_a_pair_to_fill_cancels_the_other(rig, market, winner):
    orders = bracket(rig, market)
    # 20 x (104.0208 - 98.9802), and the two fees.
    assert (stake(rig).loss_at_stops, stake(rig).value, stake(rig).count) == (D("103.045011"), D("1979.604"), 1)
    assert rig.refusal(entry(price=95, stop=90, market=COINS[2], oco=orders[0].id)).field == "oco"
    rig.quote("99", market=market) if winner else rig.quote("100.99")
    assert [(each.id, each.cancel_reason) for each in rig.orders[2:]] == [
        (orders[winner].id, None),
        (orders[1 - winner].id, "oco"),
    ]


def test_a_pair_needs_room_only_for_its_larger_entry(rig):
    for market in COINS[2:6]:
        rig.enter(size=85, unit="risk", market=market)
    first = rig.enter(size=110, unit="risk", price=99, stop=95).order
    second = {"size": 110, "unit": "risk", "price": 99, "stop": 95, "market": OTHER}
    assert rig.refusal(entry(**second)).code == "total_risk_limit"
    assert rig.refusal(entry(price=98, stop=95)).code == "position_exists"
    rig.enter(**second, oco=first.id)
    rig.do(Cancel(first.id))
    assert [order.market for order in rig.account.orders.values()] == [OTHER]


@pytest.mark.parametrize(
    ("prices", "side"),
    [((100, 102, 98, 102), "short"), ((100, 102, 98, 98), "long"), (("101.5", 102, 98, 102), "long")],
)
def test_a_bar_that_reaches_both_of_a_pair_fills_the_worse_unless_its_open_decides(rig, prices, side):
    bracket(rig)
    rig.play(prices)
    assert (rig.position.side, cancelled(rig)) == (side, ["oco"])


@pytest.mark.parametrize(("close", "market"), [(102, OTHER), (98, COIN)])
def test_so_do_bars_of_two_markets(rig, close, market):
    bracket(rig, OTHER)
    rig.engine.on_bars([bar(rig.now_ms + 1, 100, 102, 98, close, each) for each in (COIN, OTHER)])
    assert list(rig.account.positions) == [market]


def test_an_amended_order_is_checked_as_a_new_one(rig):
    order = rig.enter(price=99, expires_in_ms=5000, plan=plan([101, 102], ["0.3", "0.7"], trail_pct=2)).order
    assert rig.refusal(AmendOrder(order.id, D(1000))).code == "position_risk_limit"
    assert rig.refusal(AmendOrder(order.id, price=D(103), type="breakout")).field == "targets"
    amended = rig.do(AmendOrder(order.id, D(20), plan=plan(clear_trail=True))).order
    assert ([each.qty for each in amended.targets], amended.plan.trail) == ([6, None], None)
    assert (amended.id, amended.expires_ms, amended.price) == (order.id, order.expires_ms, 99)
    rig.do(AmendOrder(order.id, target=D(105), expires_in_ms=9000))
    rig.idle(6000)
    filled = rig.do(AmendOrder(order.id, price=D(101)))
    assert (filled.order.fill.liquidity, filled.position.target, rig.account.orders) == ("taker", 105, {})


def test_an_amended_price_is_not_filled_by_an_earlier_public_trade(rig):
    order = rig.enter(price=99).order
    rig.do(AmendOrder(order.id, price=D("99.9")))
    rig.trade("99.5", at_ms=order.placed_ms + 1)
    assert rig.position is None


def test_a_waiting_add_can_be_amended_and_has_no_plan(rig):
    rig.enter(max_risk=35)
    order = rig.do(rig.adding(10, price=99)).order
    assert rig.do(AmendOrder(order.id, D(12))).order.qty == 12
    assert rig.refusal(AmendOrder(order.id, D(13))).code == "risk_budget_exceeded"
    assert rig.refusal(AmendOrder(order.id, plan=plan(max_hold_ms=5))).field == "max_hold"


def test_a_reversal_is_two_trades_at_one_quote_or_nothing(rig):
    first = rig.enter(max_risk=60).position
    rig.do(rig.adding(1, price=99))
    assert rig.refusal(entry("sell", 1000, 102, reverse=True)).code == "position_risk_limit"
    assert rig.refusal(entry(reverse=True)).code == "position_exists"
    outcome = rig.enter("sell", 5, 102, reverse=True)
    assert (outcome.trade.id, outcome.trade.exit_price) == (first.id, outcome.position.entry_price)
    assert (outcome.position.side, outcome.position.id != first.id, cancelled(rig)) == (
        "short",
        True,
        ["position_closed"],
    )


def test_closing_everything_takes_each_markets_own_next_quote(rig):
    for market in COINS[:3]:
        rig.enter(market=market)
    waiting = rig.enter(price=99, market=COINS[3]).order
    closing, behind = rig.submit(CloseAll()), rig.submit(entry(market=COINS[4]))
    rig.quote("101", market=OTHER)
    assert ([trade.market for trade in rig.trades], rig.answer(closing)) == ([OTHER], None)
    rig.quote("102")
    # This quote fills the waiting entry first, and the position is then closed.
    rig.quote("98.9", market=COINS[3])
    rig.quote("99.99", market=COINS[4])
    assert rig.answer(behind) is None
    rig.wait(8000)
    closed = rig.answer(closing).closed_all
    assert [(trade.market, trade.exit_price / D("0.9998")) for trade in closed.trades] == [
        (OTHER, 101),
        (COIN, 102),
        (waiting.market, D("98.9")),
    ]
    assert (closed.cancelled, [(each.market, each.code) for each in closed.left]) == ((), [(COINS[2], "stale_price")])
    assert rig.answer(behind).position.market == COINS[4]


def test_the_new_commands_and_their_outcomes_cross_the_bus_unchanged(rig):
    sent = [entry(plan=plan([101, 102], trail_pct=1)), SetAlert(COIN, "above", D(110)), CloseAll(dry_run=True)]
    for command in sent:
        requests = Requests("api", 1, 0, [(1, Submission(1, command))], [])
        replies = Replies([Reply(1, Receipt(rig.do(command), GENESIS))])
        assert (read_requests(pack(requests)), read_message(pack(replies))) == (requests, replies)
