"""A ledger with a plan verifies, and a forged one does not, even with its chain hashed again."""

import copy
from decimal import Decimal as D

import pytest

from app.engine.commands import AmendOrder, SetAlert
from tests.support.ledgers import as_lines, entries_in, rehashed, verify
from tests.support.rig import COIN, Rig, plan


@pytest.fixture(scope="module")
def entries():
    rig = Rig()
    rig.do(SetAlert(COIN, "above", D(103)))
    first = rig.enter("sell", price=110, stop=112).order
    order = rig.enter(price=99, max_risk=40, oco=first.id, plan=plan([102, 120], breakeven_at=101, trail_pct=3)).order
    rig.do(AmendOrder(order.id, price=D("99.5")))
    rig.quote("99.4")
    rig.do(rig.adding(2, price=99))
    for bid in ("98.9", "102.5", "105", "101.85"):
        rig.quote(bid)
    rig.enter(stop=100, plan=plan(max_hold_ms=1000))
    rig.idle(1000)
    return entries_in(rig.ledger())


def find(entries, *words):
    return next(entry for entry in entries if all(f'"{word}"' in as_lines([entry]) for word in words))


def check(tmp_path, entries):
    (path := tmp_path / "ledger.jsonl").write_text(as_lines(rehashed(entries)))
    return verify(path)


def test_the_true_ledger_verifies(tmp_path, entries):
    assert check(tmp_path, entries).exit_code == 0
    order = find(entries, "best", "exit")["data"]["order"]
    assert (order["price"], order["fill"]["best"]) == ("101.85", "105")


@pytest.mark.parametrize(
    ("words", "path", "value", "fault"),
    [
        (("best", "exit"), "order.fill.best", "106", "its stop is 101.85, and should be 102.82"),
        (("best", "exit"), "order.fill.best", "104", "should be 100.88"),
        (("best", "exit"), "order.fill.best", "101", "short of 102.5"),
        (("best", "exit"), "order.fill.best", None, "names no best quote"),
        (("best", "exit"), "order.price", "104", "should be 101.85"),
        (("best", "exit"), "order.fill.bid", "101.86", "had not reached"),
        (("best", "exit"), "order.fill.price", "102", "its fill price"),
        (("order.filled", "target", "exit"), "order.qty", "6", "its fee"),
        (("order.amended",), "order.side", "sell", "cannot change an order's side"),
        (("order.amended",), "order.price", "99.6", "not the waiting one"),
        (("order.waiting", "oco"), "order.oco", None, "not the waiting one"),
        (("order.waiting", "add"), "order.position_id", "pos_1_1", "is not open"),
        (("breakeven",), "breakeven", "100.9", "no break-even price had been reached"),
        (("breakeven",), "stop", "99", "short of the entry price"),
        (("max_hold_ms",), "order.plan.max_hold_ms", 60_000, "max_hold had not passed"),
        (("alert.triggered",), "price", "102.9", "had not reached its alert's"),
    ],
)
def test_a_forgery_is_caught(tmp_path, entries, words, path, value, fault):
    forged = copy.deepcopy(entries)
    place, (*parents, name) = find(forged, *words)["data"], path.split(".")
    for parent in parents:
        place = place[parent]
    place[name] = value
    result = check(tmp_path, forged)
    assert (result.exit_code, fault in " ".join(result.output.split())) == (1, True), result.output


def test_a_target_must_close_its_share(tmp_path, entries):
    forged = copy.deepcopy(entries)
    for entry in forged:
        for target in entry["data"].get("order", {}).get("plan", {}).get("targets", [])[:1]:
            target["qty"] = "4"
    assert "its size is 5, and should be 4" in check(tmp_path, forged).output
