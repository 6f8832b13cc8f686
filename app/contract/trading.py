"""Orders, positions and trades: what is sent, and what comes back."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, ClassVar

from pydantic import Field

from app.contract.fields import Amount, Choice, Number, OptionalWord, Switch, Text, Word
from app.contract.inputs import Input, Paged
from app.engine.orders import EntryType, OrderStatus, Side
from skill_league.types.trading import *

LONGEST_WHY = 1000
_LONGEST_EXPIRY_S = 366 * 86_400

Symbol = Annotated[Word, Field(description="Such as BTC, BTCUSDT or BTC/USDT.")]
Venue = Annotated[OptionalWord, Field(description="As in the list of markets. By default, the first in the rules.")]
ClientOrderId = Annotated[str | None, Text(128)]
PositionId = Annotated[Word, Field(description="The position's id.")]
OrderId = Annotated[Word, Field(description="The order's id.")]
Qty = Annotated[Amount, Field(description="Size in coins or shares. It rounds down to the market's step.")]
Notional = Annotated[Amount, Field(description="Size as a value in dollars.")]


class TradingInput(Input):
    aliases: ClassVar[Mapping[str, str]] = {
        "stop_loss": "stop",
        "take_profit": "target",
        "quantity": "qty",
        "limit_price": "price",
        "reason": "why",
    }

    why: Annotated[
        str | None,
        Text(LONGEST_WHY),
        Field(description=f"Your reason, in up to {LONGEST_WHY} characters. It is public."),
    ] = None
    client_order_id: Annotated[
        ClientOrderId, Field(description="Any id of yours. Repeating a command with the same id never does it twice.")
    ] = None
    strategy: Annotated[OptionalWord, Field(description="A short public label, by which results are grouped.")] = None
    decision_id: Annotated[OptionalWord, Field(description="The id of the logged decision behind this.")] = None


class PricedInput(TradingInput):
    snapshot_id: Annotated[
        OptionalWord,
        Field(description="In a contest: fill at this snapshot's price, or not at all."),
    ] = None


class PlaceOrder(PricedInput):
    symbol: Symbol
    side: Annotated[
        Side,
        Choice("buy", "sell", synonyms={"long": "buy", "short": "sell"}),
        Field(description="buy to go long, sell to go short."),
    ]
    stop: Annotated[Amount, Field(description="Required: the price at which the trade is given up.")] = None
    qty: Qty = None
    notional: Notional = None
    risk: Annotated[Amount, Field(description="Size as the dollars lost at the stop, costs included.")] = None
    equity_pct: Annotated[Amount, Field(description="Size as a value, in percent of your equity.")] = None
    venue: Venue = None
    target: Annotated[Amount, Field(description="The price at which the whole position takes its profit.")] = None
    type: Annotated[
        EntryType | None,
        Choice("market", "limit", "breakout"),
        Field(description="Left out, it is market, or limit if a price is given."),
    ] = None
    price: Annotated[Amount, Field(description="The price of a limit or breakout entry.")] = None
    max_risk: Annotated[
        Amount, Field(description="Dollars. Declares a larger risk, as room for adds or a wider stop. R divides by it.")
    ] = None
    expires_in: Annotated[
        Decimal | None,
        Number(zero_is_absent=True, most=_LONGEST_EXPIRY_S),
        Field(description="Seconds after which a waiting entry is cancelled."),
    ] = None
    dry_run: Annotated[Switch, Field(description="Shows what would happen, and changes nothing.")] = False


class CancelOrder(TradingInput):
    order_id: OrderId


class AmendPosition(TradingInput):
    position_id: PositionId
    stop: Annotated[Amount, Field(description="The new stop. Left out, the stop stays.")] = None
    target: Annotated[Amount, Field(description="The new target. Left out, the target stays.")] = None
    clear_target: Annotated[Switch, Field(description="Removes the target.")] = False


class AddToPosition(PricedInput):
    position_id: PositionId
    qty: Qty = None
    notional: Notional = None
    stop: Annotated[Amount, Field(description="A new stop for the whole position.")] = None


class ClosePosition(PricedInput):
    position_id: PositionId
    qty: Annotated[Decimal | None, Number(), Field(description="Size to close. Give no size to close it all.")] = None
    fraction: Annotated[
        Decimal | None, Number(most=1), Field(description="The share to close, above 0 and at most 1.")
    ] = None


class GetOrder(Input):
    order_id: OrderId


class ListOrders(Paged):
    status: Annotated[
        OrderStatus | None,
        Choice("waiting", "filled", "cancelled", synonyms={"open": "waiting", "canceled": "cancelled"}),
        Field(description="Only orders with this status."),
    ] = None
    client_order_id: Annotated[ClientOrderId, Field(description="Only the order sent with this id.")] = None
