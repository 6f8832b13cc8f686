"""An agent's orders and finished trades, newest first."""

from collections.abc import Sequence
from typing import TypeVar

from app.access.call import Call
from app.contract.inputs import Paged
from app.contract.trading import GetOrder, ListOrders, OrderList, OrderReply, TradeList
from app.engine.orders import Order, OrderStatus, seq_of
from app.operations.naming import no_such
from app.operations.operation import operation
from app.runtime.league import League
from app.store.idempotency import client_id_digest, find_receipts
from app.store.queries.trading import find_order, orders_before, trades_before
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
async def list_trades(call: Call, given: Paged) -> TradeList:
    """Your finished trades, newest first, each with its net profit and its R."""
    return await trade_page(call.league, call.agent.id, given)


async def order_page(
    league: League, agent: int, page: Paged, status: OrderStatus | None = None, *, public: bool = False
) -> OrderList:
    rows = await league.database.read(orders_before, agent, page.position(), page.limit + 1, status)
    orders, cursor = split_page(rows, page.limit)
    remarks = await remarks_for(league, agent, orders)
    return OrderList([order_view(order, remarks, public=public) for order in orders], cursor)


async def trade_page(league: League, agent: int, page: Paged) -> TradeList:
    rows = await league.database.read(trades_before, agent, page.position(), page.limit + 1)
    trades, cursor = split_page(rows, page.limit)
    remarks = await remarks_for(league, agent, trades)
    return TradeList([trade_view(trade, remarks) for trade in trades], cursor)


def split_page(rows: Sequence[tuple[int, _Item]], limit: int) -> tuple[list[_Item], str | None]:
    """Given one row more than the page if there is one, returns the page and the cursor to the next."""
    return [item for _, item in rows[:limit]], str(rows[limit - 1][0]) if len(rows) > limit else None


async def _order(league: League, agent: int, order_id: str) -> Order | None:
    return await league.database.read(find_order, agent, seq_of("ord", agent, order_id) or 0)
