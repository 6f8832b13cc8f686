"""Funding is owed on the size held at the settlement, which may be long before its rate is known."""

from decimal import Decimal

from msgspec import Struct

from app.engine.events import FundingBooked
from app.engine.money import cash
from app.engine.orders import Position
from app.engine.prices import Settlement


class Holding(Struct, frozen=True, gc=False):
    """A position size, negative when short, that owes funding for settlements in (`from_ms`, `to_ms`]."""

    agent: int
    market: str
    position_id: str
    qty: Decimal
    from_ms: int
    to_ms: int


def holding_of(agent: int, position: Position, to_ms: int) -> Holding:
    return Holding(agent, position.market, position.id, position.qty * position.sign, position.sized_ms, to_ms)


def funding_due(holding: Holding, settlement: Settlement) -> FundingBooked:
    return FundingBooked(
        position_id=holding.position_id,
        market=holding.market,
        settled_ms=settlement.at_ms,
        qty=holding.qty,
        price=settlement.price,
        price_basis=settlement.price_basis,
        rate=settlement.rate,
        amount=cash(holding.qty * settlement.price * settlement.rate),
    )
