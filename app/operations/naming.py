"""Finds the position that an id or a symbol names, and says what became of one that is not open."""

from collections.abc import Iterable

from app.access.call import Call
from app.contract.errors import TooLate
from app.contract.fields import shown
from app.contract.inputs import invalid
from app.engine.orders import Position, Trade, seq_of
from app.engine.prices import split_market
from app.engine.refusal import Code, Refusal
from app.market.coins import coin_of
from app.runtime.symbols import Symbols
from app.store.queries.trading import find_account, find_order, find_trade, trades_before
from app.views.trading import order_view, remarks_for, trade_view

_TRADES_SEARCHED = 50


async def position_id_of(call: Call, written: str) -> str:
    """A symbol that names no one position is passed on as it is: the command may be a repeat, which has its answer."""
    named = await _positions_named(call, written)
    return named[0].id if len(named) == 1 else written


async def position_not_open(call: Call, written: str) -> Refusal:
    """Only the store knows whether it existed, and how it ended."""
    league, agent = call.league, call.agent.id
    trade: Trade | None
    if is_a_position_id(written):
        trade = await league.database.order_path.read(find_trade, agent, seq_of("pos", agent, written) or 0)
    elif len(named := await _positions_named(call, written)) > 1:
        hint = f"one of: {', '.join(position.market for position in named)}"
        return invalid("position_id", f"You hold {shown(written.upper())} on more than one venue.", hint)
    else:
        latest = await league.database.order_path.read(trades_before, agent, None, _TRADES_SEARCHED)
        markets = _markets_named(call, written, (each.market for _, each in latest))
        trade = next((each for _, each in latest if each.market in markets), None)
    if trade is None:
        return no_such("position", written if is_a_position_id(written) else written.upper())
    ended = trade_view(trade, await remarks_for(league, agent, [trade], for_command=True))
    message = f"That position closed at {ended.closed_at} ({trade.exit_reason}), for {ended.r:+.2f}R."
    return TooLate(Code.POSITION_CLOSED, message, trade=ended)


async def order_not_waiting(call: Call, order_id: str) -> Refusal:
    league, agent = call.league, call.agent.id
    order = await league.database.order_path.read(find_order, agent, seq_of("ord", agent, order_id) or 0)
    if order is None:
        return no_such("order", order_id)
    view = order_view(order, await remarks_for(league, agent, [order], for_command=True))
    return TooLate(Code.ORDER_NOT_WAITING, f"That order is not waiting: it was {order.status}.", order=view)


def no_such(kind: str, identifier: str) -> Refusal:
    return Refusal(
        Code.NOT_FOUND,
        f"You have no {kind} {shown(identifier)}.",
        hint="Your account lists your open positions and waiting orders, each with its id.",
    )


def is_a_position_id(written: str) -> bool:
    return written.startswith("pos_")


async def _positions_named(call: Call, written: str) -> list[Position]:
    stored = await call.league.database.order_path.read(find_account, call.agent.id)
    held = {} if stored is None else stored.account.positions
    return [held[market] for market in sorted(_markets_named(call, written, held))]


def _markets_named(call: Call, written: str, markets: Iterable[str]) -> set[str]:
    """It looks only among these markets, so that one which has dropped off the list is found too."""
    venue, symbol = call.league.singleton(Symbols).split(None, written)
    coin = coin_of(symbol)
    same_coin = {
        market
        for market in markets
        if coin_of(split_market(market)[1]) == coin and venue in (None, split_market(market)[0])
    }
    # BTCUSDT is one venue's own name. BTC is everyone's, even where a venue spells it so.
    exact = {market for market in same_coin if split_market(market)[1].upper() == symbol.upper() != coin}
    return exact or same_coin
