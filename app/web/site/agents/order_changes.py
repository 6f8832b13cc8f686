"""How orders were changed while they waited, and why."""

from collections.abc import Iterable

from msgspec.structs import replace

from app.contract.trading import OrderView
from app.engine.orders import Order, seq_of
from app.runtime.league import League
from app.store.queries.trades.amendments import order_amends
from app.views.trading import order_view, remarks_for


async def changes_of(
    league: League, agent: int, orders: Iterable[Order], until_seq: int, most: int
) -> dict[str, list[OrderView]]:
    """By id, each order as its latest amends left it, with the amend's reason in place of its own."""
    seqs = [seq for order in orders if (seq := seq_of("ord", agent, order.id))]
    changed: dict[str, list[Order]] = {}
    for amend in await league.database.read(order_amends, agent, seqs, until_seq) if seqs else ():
        changed.setdefault(amend.order.id, []).append(replace(amend.order, remark=amend.remark))
    remarks = await remarks_for(league, agent, (order for each in changed.values() for order in each[-most:]))
    return {key: [order_view(order, remarks, public=True) for order in each[-most:]] for key, each in changed.items()}
