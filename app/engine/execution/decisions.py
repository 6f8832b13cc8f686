"""Executes one command on one account, once its price is available."""

from msgspec.structs import replace

from app.engine import events, risk
from app.engine.accounts import Account
from app.engine.commands import (
    Add,
    Amend,
    AmendOrder,
    Cancel,
    Close,
    Enter,
    Freeze,
    Outcome,
    Preview,
    Resume,
    TradingCommand,
)
from app.engine.cycles import Cycle
from app.engine.execution import adds, amending, entries, positions
from app.engine.fills import expected_fill, loss_at_stop, waiting_loss_and_value
from app.engine.markets import Market
from app.engine.money import ZERO
from app.engine.refusal import Code, Refusal
from app.engine.transaction import AccountTransaction


def market_of(command: TradingCommand, account: Account) -> str:
    """The market whose book the command waits for."""
    if isinstance(command, Enter):
        return command.market
    if isinstance(command, (Cancel, AmendOrder)):
        if (order := account.orders.get(command.order_id)) is not None:
            return order.market
        raise Refusal(Code.ORDER_NOT_WAITING, "That order is not waiting.")
    for market, position in account.positions.items():
        if position.id == command.position_id:
            return market
    raise Refusal(Code.POSITION_CLOSED, "That position is not open.")


def decide(txn: AccountTransaction, command: TradingCommand, market: Market, cycle: Cycle | None) -> Outcome:
    """With a `cycle`, an immediate fill is priced, sized and checked at that cycle's prices."""
    quote, live_mids = market.quote, txn.mids
    assert quote is not None
    if cycle is not None:
        quote = cycle.quote_for(txn.account.id, market, txn.rules.cycle_ms, as_in_snapshot=command.cycle_ms is not None)
        txn.mids = {**live_mids, **cycle.prices}
    order = trade = None
    cleared_nothing = False
    match command:
        case Enter():
            trade = entries.close_opposite(txn, command, market, quote) if command.reverse else None
            order = entries.enter(txn, command, market, quote)
        case Close():
            order, trade = positions.close(txn, command, txn.account.positions[market.key], market, quote)
        case Amend():
            cleared_nothing = command.clear_target and txn.account.positions[market.key].target is None
            positions.amend(txn, command, txn.account.positions[market.key], market, quote)
        case Add():
            order = adds.add(txn, command, market, quote)
        case Cancel():
            order = txn.cancel(txn.account.orders[command.order_id], "requested", market.time_ms)
        case AmendOrder():
            order = amending.amend_order(txn, command, market, quote)
    mid, txn.mids = txn.mids[market.key], live_mids
    if order is not None and order.fill is not None:
        txn.review()
    position = txn.account.positions.get(market.key)
    outcome = Outcome(txn.account.seq, order, position, trade, mid, cleared_nothing=cleared_nothing)
    return replace(outcome, preview=_preview(txn, outcome, market)) if command.dry_run else outcome


def change_standing(txn: AccountTransaction, command: Freeze | Resume) -> Outcome:
    account = txn.account
    if isinstance(command, Freeze):
        if not (account.retired if command.retire else account.frozen or account.bust):
            txn.emit(events.AccountFrozen(command.retire), txn.now_ms)
            txn.review()
    elif account.retired:
        raise risk.retired()
    elif account.bust:
        raise Refusal(Code.BUST, "Your equity reached zero, so this account cannot resume.")
    elif account.frozen:
        txn.emit(events.AccountResumed(), txn.now_ms)
    return Outcome(txn.account.seq)


def _preview(txn: AccountTransaction, outcome: Outcome, market: Market) -> Preview:
    order, position = outcome.order, outcome.position
    costs = market.costs if position is None else market.trade_costs(position)
    fills = (entry.event.order.fill for entry in txn.entries if isinstance(entry.event, events.OrderFilled))
    fee = sum((fill.fee for fill in fills if fill is not None), ZERO)
    if order is not None and order.status == "waiting":
        fee += expected_fill(order, costs).fee
    if position is not None:
        loss = loss_at_stop(risk.with_adds(position, txn.account.orders_in(market.key), costs), costs)
        return Preview(position.risk, fee, loss)
    if order is not None and order.status == "waiting":
        loss, _ = waiting_loss_and_value(order, costs)
        return Preview(max(loss, order.max_risk or ZERO), fee, loss)
    return Preview(ZERO if outcome.trade is None else outcome.trade.risk, fee, ZERO)
