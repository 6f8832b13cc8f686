"""Executes one command on one account, once its price is available."""

from app.engine import entries, events, positions
from app.engine.accounts import Account
from app.engine.commands import Add, Amend, Cancel, Close, Enter, Freeze, Outcome, Resume, TradingCommand
from app.engine.cycles import Cycle
from app.engine.markets import Market
from app.engine.refusal import Code, Refusal
from app.engine.transaction import AccountTransaction


def market_of(command: TradingCommand, account: Account) -> str:
    """The market whose book the command waits for."""
    if isinstance(command, Enter):
        return command.market
    if isinstance(command, Cancel):
        for market, order in account.orders.items():
            if order.id == command.order_id:
                return market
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
    match command:
        case Enter():
            order = entries.enter(txn, command, market, quote)
        case Close():
            order, trade = positions.close(txn, command, txn.account.positions[market.key], market, quote)
        case Amend():
            positions.amend(txn, command, txn.account.positions[market.key], market, quote)
        case Add():
            order = positions.add(txn, command, txn.account.positions[market.key], market, quote)
        case Cancel():
            order = txn.cancel(txn.account.orders[market.key], "requested", market.time_ms)
    mid, txn.mids = txn.mids[market.key], live_mids
    if order is not None and order.fill is not None:
        txn.review()
    return Outcome(txn.account.seq, order, txn.account.positions.get(market.key), trade, mid)


def change_standing(txn: AccountTransaction, command: Freeze | Resume) -> Outcome:
    account = txn.account
    if isinstance(command, Freeze):
        if not account.frozen and not account.bust:
            txn.emit(events.AccountFrozen(), txn.now_ms)
            txn.review()
    elif account.bust:
        raise Refusal(Code.BUST, "Your equity reached zero, so this account cannot resume.")
    elif account.frozen:
        txn.emit(events.AccountResumed(), txn.now_ms)
    return Outcome(txn.account.seq)
