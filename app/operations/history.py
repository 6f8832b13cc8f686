"""An agent's orders and finished trades, newest first."""

from collections.abc import Sequence
from typing import TypeVar

from app.access.call import Call
from app.contract.fields import shown
from app.contract.inputs import Paged, invalid
from app.contract.trade_list import ListTrades
from app.contract.trading import GetOrder, ListOrders, OrderList, OrderReply, TradeList
from app.engine.orders import Order, OrderStatus, seq_of
from app.engine.refusal import Code, Refusal
from app.leaderboard.reviews import excursions
from app.market.coins import coin_of
from app.operations.naming import no_such
from app.operations.operation import operation
from app.runtime.league import League
from app.runtime.symbols import Symbols
from app.store.idempotency import client_id_digest, find_receipts
from app.store.queries.trades.trade_filter import TradeFilter, filtered_trades
from app.store.queries.trading import all_markets, find_order, orders_before
from app.views.trading import order_view, remarks_for, trade_view

_Item = TypeVar("_Item")


@operation("GET", "/api/orders", paced=True)
async def list_orders(call: Call, given: ListOrders) -> OrderList:
    """Your orders, newest first, with each fill and the quote behind it. After a lost reply, look for your
    client_order_id here, or simply repeat the command with it."""
    league, agent = call.league, call.agent.id
    if given.client_order_id is None:
        return await order_page(league, agent, given, given.status)
    key = (agent, client_id_digest(given.client_order_id))
    receipt = (await league.database.read_raw(find_receipts, [key])).get(key)
    sent = None if receipt is None else receipt.outcome.order
    order = None if sent is None else await _order(league, agent, sent.id)
    if order is None or given.status not in (None, order.status):
        return OrderList([], None)
    return OrderList([order_view(order, await remarks_for(league, agent, [order]))], None)


@operation("GET", "/api/orders/{order_id}", is_tool=False)
async def get_order(call: Call, given: GetOrder) -> OrderReply:
    """One of your orders, as it stands now."""
    order = await _order(call.league, call.agent.id, given.order_id.lower())
    if order is None:
        raise no_such("order", given.order_id)
    return OrderReply(order_view(order, await remarks_for(call.league, call.agent.id, [order])))


@operation("GET", "/api/trades", paced=True)
async def list_trades(call: Call, given: ListTrades) -> TradeList:
    """Your finished trades, newest first, each with its net profit and its R."""
    if given.from_ms is not None and given.to is not None and given.to <= given.from_ms:
        raise invalid(
            "to", "to must be later than from.", "A date means its first moment, so one day ends at the next."
        )
    markets = None if given.symbol is None else await _markets_named(call.league, given.symbol)
    only = TradeFilter(markets, given.strategy, given.side, given.from_ms, given.to)
    return await trade_page(call.league, call.agent.id, given, only)


async def order_page(
    league: League, agent: int, page: Paged, status: OrderStatus | None = None, *, public: bool = False
) -> OrderList:
    rows = await league.database.read(orders_before, agent, page.position(), page.limit + 1, status)
    orders, cursor = split_page(rows, page.limit)
    remarks = await remarks_for(league, agent, orders)
    return OrderList([order_view(order, remarks, public=public) for order in orders], cursor)


async def trade_page(league: League, agent: int, page: Paged, only: TradeFilter | None = None) -> TradeList:
    rows = await league.database.read(filtered_trades, agent, page.position(), page.limit + 1, only or TradeFilter())
    trades, cursor = split_page(rows, page.limit)
    remarks, measured = await remarks_for(league, agent, trades), await excursions(league, agent, trades)
    return TradeList([trade_view(trade, remarks, measured.get(trade.id)) for trade in trades], cursor)


def split_page(rows: Sequence[tuple[int, _Item]], limit: int) -> tuple[list[_Item], str | None]:
    """Given one row more than the page if there is one, returns the page and the cursor to the next."""
    return [item for _, item in rows[:limit]], str(rows[limit - 1][0]) if len(rows) > limit else None


async def _order(league: League, agent: int, order_id: str) -> Order | None:
    return await league.database.read(find_order, agent, seq_of("ord", agent, order_id) or 0)


async def _markets_named(league: League, written: str) -> list[str]:
    """On every venue unless it names one, and whether or not they are still listed."""
    venue, symbol = league.singleton(Symbols).split(None, written)
    known = {state.instrument for state in await league.database.read(all_markets)}
    markets = [
        each.market
        for each in known | set(league.market_data.instruments().values())
        if coin_of(each.symbol) == coin_of(symbol) and (venue is None or each.venue == venue.lower())
    ]
    if not markets:
        raise Refusal(
            Code.UNKNOWN_MARKET,
            f"This league has never listed {shown(written)}.",
            field="symbol",
            hint="Give a symbol as a trade shows it.",
        )
    return markets
