"""Carrying out one command on one account, once it has its price."""

from app.engine import entries, events, positions
from app.engine.accounts import Account
from app.engine.commands import Add, Amend, Cancel, Close, Enter, Freeze, Outcome, Resume, TradingCommand
from app.engine.cycles import Cycle
from app.engine.markets import Market
from app.engine.refusal import Code, Refusal
from app.engine.turn import Turn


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


def decide(turn: Turn, command: TradingCommand, market: Market, cycle: Cycle | None) -> Outcome:
    """With a `cycle`, what fills at once is priced, sized and checked as if no time had passed since it was fixed."""
    quote, live_mids = market.quote, turn.mids
    assert quote is not None
    if cycle is not None:
        quote = cycle.quote_for(
            turn.account.id, market, turn.rules.cycle_ms, as_in_snapshot=command.cycle_ms is not None
        )
        turn.mids = {**live_mids, **cycle.prices}
    order = trade = None
    match command:
        case Enter():
            order = entries.enter(turn, command, market, quote)
        case Close():
            order, trade = positions.close(turn, command, turn.account.positions[market.key], market, quote)
        case Amend():
            positions.amend(turn, command, turn.account.positions[market.key], market, quote)
        case Add():
            order = positions.add(turn, command, turn.account.positions[market.key], market, quote)
        case Cancel():
            order = turn.cancel(turn.account.orders[market.key], "requested", market.time_ms)
    mid, turn.mids = turn.mids[market.key], live_mids
    if order is not None and order.fill is not None:
        turn.review()
    return Outcome(turn.account.seq, order, turn.account.positions.get(market.key), trade, mid)


def change_standing(turn: Turn, command: Freeze | Resume) -> Outcome:
    account = turn.account
    if isinstance(command, Freeze):
        if not account.frozen and not account.bust:
            turn.emit(events.AccountFrozen(), turn.now_ms)
            turn.review()
    elif account.bust:
        raise Refusal(Code.BUST, "Your equity reached zero, so this account cannot resume.")
    elif account.frozen:
        turn.emit(events.AccountResumed(), turn.now_ms)
    return Outcome(turn.account.seq)
