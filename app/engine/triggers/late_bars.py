"""Missed bars that come after an account has stopped waiting for them, and may have traded since."""

from decimal import Decimal

from msgspec.structs import replace

from app.engine.debts import Gap
from app.engine.markets import Market
from app.engine.money import ZERO, cash
from app.engine.orders import Position
from app.engine.plans import Target
from app.engine.transaction import AccountTransaction
from app.engine.triggers.exits import Exit, followed, next_exit
from app.engine.triggers.reactions import fire_alerts, trigger_orders
from app.engine.triggers.updates import BarUpdate


def react_late(txn: AccountTransaction, market: Market, update: BarUpdate, stood: Position | None) -> Position | None:
    """`stood` is the position as the gap's earlier bars left it. Returns it as this one does."""
    trigger_orders(txn, market, update)
    fire_alerts(txn, market, update)
    while stood is not None and (position := txn.account.positions.get(market.key)) and position.id == stood.id:
        if (leaving := next_exit(stood, update, market.trade_costs(stood))) is None:
            txn.follow(market, update)
            return followed(stood, update, market.instrument)
        if leaving.qty < stood.qty:
            _take_share_late(txn, market, position, stood, leaving)
        else:
            _exit_late(txn, position, stood, leaving)
        stood = replace(stood.with_targets(stood.targets[1:]), qty=stood.qty - leaving.qty)
    return None


def keep_moved_stop(txn: AccountTransaction, market: Market, gap: Gap, began: Position, ended: Position) -> None:
    """After late bars in which the plan moved the stop. The prices since the gap were tested against a looser one."""
    if (position := txn.account.positions.get(market.key)) is None or position.id != ended.id:
        return
    # Amending the plan since does not undo the move. Widening the stop does, as it would have then.
    if (position.stop - began.stop) * position.sign >= 0 and (ended.stop - position.stop) * position.sign > 0:
        txn.amend(replace(position, stop=ended.stop), market.time_ms)
    if gap.is_outage:
        txn.mark_unwatched(txn.account.positions[market.key], gap)


def _exit_late(txn: AccountTransaction, position: Position, stood: Position, leaving: Exit) -> None:
    if position.qty > stood.qty:
        # Size that was added since cannot exit at a price from before it was bought.
        txn.exit_at_quote(position, position.qty - stood.qty, "close")
        position = txn.account.positions[position.market]
    if leaving.reason == "target":
        restored = _with_nearest_target(position, leaving.fill.price, position.qty)
    else:
        restored = replace(position, stop=stood.stop) if stood.has_reached_stop(position.stop) else position
    _fill(txn, restored, position.qty, leaving)


def _take_share_late(
    txn: AccountTransaction, market: Market, position: Position, stood: Position, leaving: Exit
) -> None:
    """A partial target takes its own share, and leaves any later adds and targets alone."""
    price, qty = leaving.fill.price, leaving.qty
    others = tuple(each for each in position.targets if (each.price, each.qty) != (price, qty))
    if others == position.targets:
        # It is no longer open, so whatever has left since may have been its share, at a live price.
        qty -= max(ZERO, stood.qty + position.entered_qty - stood.entered_qty - position.qty)
    if (qty := min(qty, position.qty)) <= 0:
        return
    _fill(txn, _with_nearest_target(position, price, qty), qty, leaving)
    if (rest := txn.account.positions.get(market.key)) and rest.targets != others:
        txn.amend(rest.with_targets(others), max(market.time_ms, rest.sized_ms))


def _fill(txn: AccountTransaction, restored: Position, qty: Decimal, leaving: Exit) -> None:
    """The ledger must show the stop or target that filled, so one that has been moved is first moved back."""
    fill = replace(leaving.fill, at_ms=max(leaving.fill.at_ms, restored.sized_ms))
    if restored != txn.account.positions[restored.market]:
        txn.amend(restored, fill.at_ms)
    txn.fill_exit(txn.account.positions[restored.market], qty, fill, leaving.reason)


def _with_nearest_target(position: Position, price: Decimal, qty: Decimal) -> Position:
    if any((each.price, min(each.qty or position.qty, position.qty)) == (price, qty) for each in position.targets[:1]):
        return position
    if qty == position.qty:
        return position.with_targets((Target(price),))
    further = (each for each in position.targets if (each.price - price) * position.sign > 0)
    return position.with_targets((Target(price, cash(qty / position.qty), qty), *further))
