"""Orders, positions and trades: what is sent, and what comes back."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from app.contract.fields import Amount, Choice, Number, Numbers, OptionalWord, Switch, Text, Word
from app.contract.inputs import Input, Paged
from app.engine.orders import EntryType, OrderStatus, Side
from skill_league.types.trading import *

LONGEST_WHY = 1000
_LONGEST_WAIT_S = 366 * 86_400

Symbol = Annotated[Word, Field(description="Such as BTC, BTCUSDT or venue:BTCUSDT.")]
Venue = Annotated[OptionalWord, Field(description="As in the list of markets. By default, the first in the rules.")]
ClientOrderId = Annotated[str | None, Text(128)]
CommandId = Annotated[
    ClientOrderId, Field(description="Any id of yours. Repeating a command with the same id never does it twice.")
]
PositionId = Annotated[Word, Field(description="The position's id, or its symbol.")]
OrderId = Annotated[Word, Field(description="The order's id.")]
Qty = Annotated[Amount, Field(description="Size in coins or shares. It rounds down to the market's step.")]
Notional = Annotated[Amount, Field(description="Size as a value in dollars.")]
Risk = Annotated[Amount, Field(description="Size as the dollars lost at the stop, costs included.")]
Price = Annotated[Amount, Field(description="The price of a limit or breakout order.")]
Kind = Annotated[
    EntryType | None,
    Choice("market", "limit", "breakout"),
    Field(description="Left out, it is market, or limit if a price is given."),
]
NewStop = Annotated[Amount, Field(description="The new stop. Left out, the stop stays.")]
Seconds = Annotated[Decimal | None, Number(zero_is_absent=True, most=_LONGEST_WAIT_S)]
ExpiresIn = Annotated[Seconds, Field(description="Seconds after which a waiting order is cancelled.")]


class TradingInput(Input):
    aliases: ClassVar[Mapping[str, str]] = {
        "stop_loss": "stop",
        "take_profit": "target",
        "quantity": "qty",
        "limit_price": "price",
        "reason": "why",
        "symbol": "position_id",
    }

    why: Annotated[
        str | None,
        Text(LONGEST_WHY),
        Field(description=f"Your reason, in up to {LONGEST_WHY} characters. It is public."),
    ] = None
    client_order_id: CommandId = None
    strategy: Annotated[OptionalWord, Field(description="A short public label, by which results are grouped.")] = None
    decision_id: Annotated[OptionalWord, Field(description="The id of the logged decision behind this.")] = None
    dry_run: Annotated[Switch, Field(description="Shows the result, its risk and fee, and changes nothing.")] = False


class PricedInput(TradingInput):
    snapshot_id: Annotated[
        OptionalWord,
        Field(description="In a contest: fill at this snapshot's price, or not at all."),
    ] = None


class PlanInput(Input):
    target: Annotated[Amount, Field(description="The price at which the whole position takes its profit.")] = None
    targets: Annotated[tuple[Decimal, ...], Numbers(), Field(description="Up to 4 prices, each closing a share.")] = ()
    target_fractions: Annotated[
        tuple[Decimal, ...], Numbers(), Field(description="The targets' shares, such as [0.5, 0.25]. Default: equal.")
    ] = ()
    breakeven_at: Annotated[Amount, Field(description="At this price the stop moves to the entry price.")] = None
    trail_pct: Annotated[Amount, Field(description="The stop follows the best price at this distance in %.")] = None
    trail_from: Annotated[Amount, Field(description="The price at which the trail starts. Default: at once.")] = None
    max_hold: Annotated[Seconds, Field(description="Seconds from the first fill, after which it closes.")] = None


class PlanAmendment(PlanInput):
    clear_target: Annotated[Switch, Field(description="Removes every target.")] = False
    clear_trail: Annotated[Switch, Field(description="Ends the trail. The stop stays.")] = False
    clear_breakeven: Annotated[Switch, Field(description="Removes breakeven_at.")] = False
    clear_max_hold: Annotated[Switch, Field(description="Removes max_hold.")] = False


class EntryTerms(Input):
    stop_pct: Annotated[Amount, Field(description="In place of stop: its distance in % from the entry.")] = None
    qty: Qty = None
    notional: Notional = None
    risk: Risk = None
    risk_pct: Annotated[Amount, Field(description="Size as risk, in percent of your equity.")] = None
    equity_pct: Annotated[Amount, Field(description="Size as a value, in percent of your equity.")] = None
    price: Price = None
    max_risk: Annotated[
        Amount, Field(description="Dollars. Declares a larger risk, as room for adds or a wider stop. R divides by it.")
    ] = None
    expires_in: ExpiresIn = None


class PlaceOrder(PricedInput, PlanInput, EntryTerms):
    symbol: Symbol
    side: Annotated[
        Side,
        Choice("buy", "sell", synonyms={"long": "buy", "short": "sell"}),
        Field(description="buy to go long, sell to go short."),
    ]
    stop: Annotated[Amount, Field(description="Required, or stop_pct: the price at which to give up.")] = None
    venue: Venue = None
    type: Kind = None
    reverse: Annotated[Switch, Field(description="First closes your opposite position there.")] = False
    oco: Annotated[OptionalWord, Field(description="A waiting entry's id. The first to fill cancels the other.")] = None


class CancelOrder(TradingInput):
    order_id: OrderId


class AmendOrder(PricedInput, PlanAmendment, EntryTerms):
    order_id: OrderId
    stop: NewStop = None
    type: Annotated[
        Literal["limit", "breakout"] | None, Choice("limit", "breakout"), Field(description="The new type.")
    ] = None


class AmendPosition(TradingInput, PlanAmendment):
    position_id: PositionId
    stop: NewStop = None


class AddToPosition(PricedInput):
    position_id: PositionId
    qty: Qty = None
    notional: Notional = None
    risk: Risk = None
    stop: Annotated[Amount, Field(description="A new stop for the whole position, from now on.")] = None
    type: Kind = None
    price: Price = None
    expires_in: ExpiresIn = None


class ClosePosition(PricedInput):
    position_id: PositionId
    qty: Annotated[Decimal | None, Number(), Field(description="Size to close. Give no size to close it all.")] = None
    fraction: Annotated[
        Decimal | None, Number(most=1), Field(description="The share to close, above 0 and at most 1.")
    ] = None


class CloseAll(PricedInput):
    pass


class GetOrder(Input):
    order_id: OrderId


class ListOrders(Paged):
    status: Annotated[
        OrderStatus | None,
        Choice("waiting", "filled", "cancelled", synonyms={"open": "waiting", "canceled": "cancelled"}),
        Field(description="Only orders with this status."),
    ] = None
    client_order_id: Annotated[ClientOrderId, Field(description="Only the order sent with this id.")] = None
