"""Plans and alerts through outages, late bars, cycle prices, splits and the end of a market."""

from decimal import Decimal as D

import pytest
from msgspec.structs import replace

from app.engine.commands import AmendOrder, Close, CloseAll, Freeze, SetAlert
from app.engine.outages import LONGEST_WAIT_MS
from app.engine.prices import Split
from app.engine.times import MINUTE_MS
from tests.support.contest_rig import OPEN_MS, ContestRig, season
from tests.support.ledgers import verify
from tests.support.rig import COIN, COINS, NOON_MS, bar, entry, plan

# Under its own name, since the verifier knows that the shipped season has other venues.
CUP = replace(season(), name="cup")


@pytest.fixture
def verified(tmp_path):
    def check(rig):
        (path := tmp_path / "ledger.jsonl").write_text(rig.ledger())
        result = verify(path)
        assert result.exit_code == 0, result.output

    return check


def minutes(*prices):
    return [bar(NOON_MS + number * MINUTE_MS, *each) for number, each in enumerate(prices, 1)]


def lose_feed(rig, then):
    """From before 12:01 until 12:04. Returns the span of the bars that are owed."""
    rig.wait(NOON_MS + 4 * MINUTE_MS - rig.now_ms)
    rig.quote(then)
    rig.engine.resume(rig.engine.gaps.pop(), rig.now_ms)
    return rig.engine.owed_span(COIN)


def settle(rig, span, bars):
    rig.engine.settle(COIN, span, bars, rig.now_ms, lambda gap: True)


def stop_waiting(rig):
    for _ in range(LONGEST_WAIT_MS // 5000 + 1):
        rig.wait(5000)
        rig.quote(*rig.books[COIN])


def test_live_quotes_move_a_trail_only_after_the_missed_bars(rig, verified):
    rig.enter(plan=plan(trail_pct=2))
    span = lose_feed(rig, "104")
    rig.quote("110")
    assert rig.position.stop == 98
    settle(rig, span, minutes((100, 103, 99, 103), (103, 104, 101, 104)))
    assert (rig.exits, rig.position.stop) == ([], D("107.8"))
    rig.quote("111")
    rig.quote("108.78")
    assert rig.exits == [("stop", 10, D("108.78"))]
    verified(rig)


@pytest.mark.parametrize(
    ("low", "exits", "unwatched"), [("100.9", [("stop", 10, D("100.98"))], False), (102, [], True)]
)
def test_the_bar_in_which_an_outage_began_is_tested_against_the_stop_of_its_start(rig, low, exits, unwatched):
    rig.enter(plan=plan(trail_pct=1))
    rig.quote("102")
    for price in ["102"] * 12 + ["103", "104"]:
        rig.wait(5000)
        rig.quote(price)
    settle(rig, lose_feed(rig, "104"), minutes((102, 104, low, 104)))
    assert (rig.exits, (rig.position or rig.trades[0]).unwatched) == (exits, unwatched)


def test_missed_bars_fill_targets_and_cancel_adds_and_time_waits_for_a_quote(rig, verified):
    rig.enter(max_risk=60, plan=plan([101, 110], max_hold_ms=MINUTE_MS))
    rig.do(rig.adding(5, price=99))
    settle(rig, lose_feed(rig, "100.5"), minutes((100, 100, "98.5", 99), (99, 102, 99, 101)))
    assert rig.exits == [("target", 5, 101), ("market", 5, D("100.5"))]
    assert [each.cancel_reason for each in rig.orders if each.cancel_reason] == ["feed_gap"]
    verified(rig)


@pytest.mark.parametrize("dodge", [None, "amend", "add"])
def test_late_bars_run_the_plan_that_stood_in_the_gap(rig, verified, dodge):
    rig.enter(max_risk=60, plan=plan([102, 120], trail_pct=3, trail_from=104))
    span = lose_feed(rig, "100")
    stop_waiting(rig)
    if dodge:
        rig.do(rig.adding(4) if dodge == "add" else rig.amending(target=130, plan=plan(clear_trail=True)))
    settle(rig, span, minutes((100, 110, 100, 109), (109, 109, 100, 100)))
    assert rig.exits == [("target", 5, 102), *[("market", 4, 100)] * (dodge == "add"), ("stop", 5, D("106.7"))]
    verified(rig)


@pytest.mark.parametrize(
    ("since", "held", "targets"),
    [("nothing", 7, []), ("add", 11, []), ("close", 5, []), ("nearer", 7, [103]), ("same price", 7, [105])],
)
def test_a_late_partial_target_takes_its_own_share_and_nothing_else(rig, verified, since, held, targets):
    rig.enter(max_risk=60, plan=plan([105], ["0.3"]))
    span = lose_feed(rig, "100")
    stop_waiting(rig)
    commands = {
        "add": rig.adding(4),
        "close": Close(rig.position.id, D(2)),
        "nearer": rig.amending(target=103),
        "same price": rig.amending(target=105),
    }
    if since in commands:
        rig.do(commands[since])
    settle(rig, span, minutes((100, 106, 100, 100)))
    assert rig.exits == [("market", 2, 100)] * (since == "close") + [("target", 3, 105)]
    assert (rig.position.qty, [each.price for each in rig.position.targets]) == (held, targets)
    verified(rig)


@pytest.mark.parametrize(
    ("amend", "stop"),
    [
        (None, "102.82"),
        ({"plan": plan(clear_trail=True)}, "102.82"),
        ({"plan": plan(trail_pct="2.9")}, "102.82"),
        ({"stop": 96, "plan": plan(clear_trail=True)}, "96"),
    ],
)
def test_a_stop_that_late_bars_move_stays_moved_and_is_marked(rig, verified, amend, stop):
    rig.enter(max_risk=60, plan=plan(trail_pct=3))
    span = lose_feed(rig, "104")
    stop_waiting(rig)
    if amend:
        rig.do(rig.amending(**amend))
    settle(rig, span, minutes((100, 106, 100, 104)))
    assert (rig.position.stop, rig.position.unwatched) == (D(stop), True)
    rig.quote("102")
    assert rig.exits == [("stop", 10, 102)] * (stop != "96")
    verified(rig)


@pytest.mark.parametrize(("terms", "stop"), [({"trail_pct": 2}, "102.9"), ({"breakeven_at": 103}, "100.02")])
def test_a_second_late_gap_meets_the_stop_that_the_first_moved(rig, verified, terms, stop):
    rig.enter(stop=95, plan=plan(**terms))
    lose_feed(rig, "102.95")
    stop_waiting(rig)
    second_ms = rig.now_ms - rig.now_ms % MINUTE_MS + MINUTE_MS
    rig.wait(3 * MINUTE_MS)
    rig.quote("102.95")
    rig.engine.resume(rig.engine.gaps.pop(), rig.now_ms)
    stop_waiting(rig)
    bars = [*minutes((100, 105, 100, 104)), bar(second_ms, 104, 104, 99, 104)]
    settle(rig, rig.engine.owed_span(COIN), bars)
    assert rig.exits == [("stop", 10, D(stop))]
    verified(rig)


@pytest.mark.parametrize("added", [0, 5])
def test_a_late_bar_does_not_fill_a_target_twice(rig, verified, added):
    rig.enter(max_risk=90, plan=plan([102, 120]))
    span = lose_feed(rig, "103")
    stop_waiting(rig)
    if added:
        rig.do(rig.adding(added))
    settle(rig, span, minutes((100, 103, 100, 103)))
    assert (rig.exits, rig.position.unwatched) == ([("target", 5, 102)], True)
    verified(rig)


def test_an_alert_fires_from_missed_bars_and_holds_up_no_command(rig, verified):
    for when, price in (("above", 105), ("below", 90)):
        rig.do(SetAlert(COIN, when, D(price)))
    span = lose_feed(rig, "100")
    del rig.books[COIN]
    ticket = rig.submit(entry())
    rig.quote("100")
    assert rig.answer(ticket).position is not None
    settle(rig, span, minutes((100, 106, 95, 100), (100, 107, 100, 100)))
    (fired,) = [each.event for each in rig.entries + rig.engine.state.changes.entries if hasattr(each.event, "alert")]
    assert (fired.price, fired.recovered, len(rig.account.alerts), rig.exits) == (106, True, 1, [])
    verified(rig)


def test_twenty_alerts_and_none_for_a_frozen_account(rig):
    for price in range(101, 121):
        rig.do(SetAlert(COIN, "above", D(price)))
    assert rig.refusal(SetAlert(COINS[1], "above", D(101))).hint == "Delete one first."
    rig.do(Freeze())
    assert (rig.account.alerts, rig.engine.exposed_agents()) == ({}, [])
    assert rig.refusal(SetAlert(COIN, "above", D(101))).code == "frozen"


def test_an_unlisted_market_cancels_adds_and_a_delisted_one_ends_everything(rig):
    rig.enter(max_risk=60, plan=plan(trail_pct=1))
    rig.do(rig.adding(1, price="99.5"))
    rig.do(SetAlert(COIN, "above", D(110)))
    rig.engine.unlist_market(COIN, rig.now_ms)
    assert (rig.orders[-1].cancel_reason, rig.position.qty, len(rig.account.alerts)) == ("unknown_market", 10, 1)
    rig.engine.unlist_market(COIN, rig.now_ms, delisted=True)
    assert (rig.trades[0].exit_reason, rig.engine.exposed_agents()) == ("delisted", [])


def test_in_a_contest_commands_take_the_cycles_price_and_plans_follow_live_ones(verified):
    rig = ContestRig(CUP)
    rig.mid(102)
    position = rig.enter(stop=None, stop_pct=5, plan=plan([103, 110], trail_pct=1)).position
    assert (position.entry_price, position.risk, position.stop) == (100, D("51.95"), D("100.98"))
    order = rig.enter(size=1, price=95, stop=90, market=COINS[1]).order
    assert rig.do(AmendOrder(order.id, price=D(101))).order.fill.basis == "cycle"
    assert rig.enter("sell", 1, 105, COINS[1], reverse=True).trade.exit_price == 100
    rig.mid(104)
    closed = rig.do(CloseAll()).closed_all
    assert [each.exit_price for each in closed.trades] == [100]
    assert [(each.id, each.code) for each in closed.left] == [(position.id, "no_cycle_price")]
    verified(rig)


def test_a_split_divides_a_whole_plan(verified):
    rig = ContestRig(CUP)
    rig.enter(max_risk=60, plan=plan([110, 120], breakeven_at=108, trail_pct=4))
    rig.do(rig.adding(2, price=101 - D("1.5")))
    rig.do(SetAlert(COIN, "above", D(112)))
    rig.quote("103")
    rig.close_exchange()
    rig.open_exchange("25.7", splits=[Split(COIN, OPEN_MS, 4, 1)])
    position, (add,), (alert,) = rig.position, rig.account.orders.values(), rig.account.alerts.values()
    assert (position.stop, position.plan.breakeven_at, add.price, add.qty, alert.price) == (
        D("24.72"),
        27,
        D("24.875"),
        8,
        28,
    )
    rig.quote("28")
    rig.quote("26.88")
    assert rig.exits == [("target", 20, D("27.5")), ("stop", 20, D("26.88"))]
    verified(rig)
