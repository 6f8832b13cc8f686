"""An agent's events: the same by long poll, socket and webhook."""

from decimal import Decimal
from typing import Any

from msgspec import Struct

from skill_league.types.alerts import AlertView
from skill_league.types.common import Time
from skill_league.types.trading import OrderView, PlanFields, TradeView


class OpenedData(Struct, frozen=True, omit_defaults=True, gc=False):
    capital: Decimal
    rulebook: str
    prices: str
    practice: bool = False


class OrderData(Struct, frozen=True, gc=False):
    """The order as it stood at the event."""

    order: OrderView


class OrderAmendedData(Struct, frozen=True, gc=False):
    """The waiting order's new terms, with the texts of the amend."""

    order: OrderView
    client_order_id: str | None
    why: str | None
    why_withheld: bool


class FilledData(Struct, frozen=True, gc=False):
    """An entry has the `risk` that its R will divide by. An exit has its `profit`, before the fee."""

    order: OrderView
    risk: Decimal | None
    profit: Decimal | None


class SpanView(Struct, frozen=True, gc=False):
    start: Time
    end: Time


class AmendedData(PlanFields, frozen=True, gc=False):
    """The position's stop, targets and plan from now on. With `breakeven`, its plan has moved the stop.

    With `unwatched` the league itself tells you of an outage in which nobody can tell whether the stop was crossed.
    """

    position_id: str
    venue: str
    symbol: str
    stop: Decimal
    target: Decimal | None
    client_order_id: str | None
    why: str | None
    why_withheld: bool
    unwatched: SpanView | None = None
    breakeven: bool = False


class PositionSplitData(PlanFields, frozen=True, gc=False):
    """`denominator` old shares have become `numerator` new ones. The position is worth what it was."""

    position_id: str
    venue: str
    symbol: str
    numerator: int
    denominator: int
    qty: Decimal
    entry_price: Decimal
    stop: Decimal
    target: Decimal | None


class OrderSplitData(Struct, frozen=True, gc=False):
    """The waiting order in new shares."""

    order: OrderView
    numerator: int
    denominator: int


class TradeData(Struct, frozen=True, gc=False):
    """The trade as it finished. Funding that is published later comes as an event of its own."""

    trade: TradeView


class FundingData(Struct, frozen=True, gc=False):
    """`qty` is the size held at the settlement, negative when short. A positive `amount` was paid."""

    position_id: str
    venue: str
    symbol: str
    settled_at: Time
    qty: Decimal
    price: Decimal
    rate: Decimal
    amount: Decimal


class AlertData(Struct, frozen=True, gc=False):
    """`price` is the mid that reached it or, if `recovered` from an outage, a bar's high or low."""

    alert: AlertView
    price: Decimal
    recovered: bool


class HaltedData(Struct, frozen=True, gc=False):
    equity: Decimal
    midnight_equity: Decimal
    halted_until: Time


class BustData(Struct, frozen=True, gc=False):
    equity: Decimal


class FrozenData(Struct, frozen=True, omit_defaults=True, gc=False):
    retired: bool = False


class NoData(Struct, frozen=True, gc=False):
    pass


EventData = (
    OpenedData
    | OrderData
    | OrderAmendedData
    | FilledData
    | AmendedData
    | PositionSplitData
    | OrderSplitData
    | TradeData
    | FundingData
    | AlertData
    | HaltedData
    | BustData
    | FrozenData
    | NoData
)

# The shape of each type's `data`.
EVENT_DATA: dict[str, type[EventData]] = {
    "account.opened": OpenedData,
    "order.waiting": OrderData,
    "order.amended": OrderAmendedData,
    "order.filled": FilledData,
    "order.cancelled": OrderData,
    "position.amended": AmendedData,
    "position.split": PositionSplitData,
    "order.split": OrderSplitData,
    "trade.finished": TradeData,
    "funding.booked": FundingData,
    "alert.triggered": AlertData,
    "account.halted": HaltedData,
    "account.bust": BustData,
    "account.frozen": FrozenData,
    "account.resumed": NoData,
}


class EventView(Struct, frozen=True, gc=False):
    """`seq` counts from 1 with no gap, and is the entry's place in the agent's ledger."""

    seq: int
    type: str
    at: Time
    data: EventData


class EventList(Struct, frozen=True):
    """Pass `last_seq` as the next call's `after`. `next` is null unless more events are already there."""

    events: list[EventView]
    next: str | None
    last_seq: int


class Event(Struct, frozen=True):
    """An `EventView` as a client reads it. `data` is plain JSON, since there may be types that it does not know."""

    seq: int
    type: str
    at: Time
    data: dict[str, Any]


class EventPage(Struct, frozen=True):
    """An `EventList` as a client reads it."""

    events: list[Event]
    next: str | None
    last_seq: int
