"""The events in an account's ledger. Each is self-contained: replaying it needs no rule and no price."""

from decimal import Decimal
from typing import Literal

from msgspec import Struct

from app.engine.orders import Alert, Order, Trade
from app.engine.plans import NO_PLAN, Plan

PriceKind = Literal["live", "simulated", "recorded"]


class _Event(Struct, frozen=True, omit_defaults=True, gc=False):
    pass


class AccountOpened(_Event, frozen=True):
    capital: Decimal
    rulebook: str
    prices: PriceKind
    practice: bool = False


class OrderWaiting(_Event, frozen=True):
    order: Order


class OrderAmended(_Event, frozen=True):
    """The waiting order's new terms. `remark` is that of the amend."""

    order: Order
    remark: str | None = None


class OrderFilled(_Event, frozen=True):
    """An entry order also fixes its trade's `risk` and `rulebook`. An exit has its `profit`, before the fee."""

    order: Order
    risk: Decimal | None = None
    rulebook: str | None = None
    profit: Decimal | None = None


class OrderCancelled(_Event, frozen=True):
    order: Order


class Span(Struct, frozen=True, gc=False):
    from_ms: int
    to_ms: int


class PositionAmended(_Event, frozen=True):
    """With `unwatched`, the league wrote it to record a span in which the stop could not be checked.

    With `breakeven`, it wrote it because that price had reached the plan's `breakeven_at`.
    """

    position_id: str
    market: str
    stop: Decimal
    target: Decimal | None
    remark: str | None = None
    unwatched: Span | None = None
    plan: Plan = NO_PLAN
    breakeven: Decimal | None = None


class PositionSplit(_Event, frozen=True):
    """`denominator` old shares have become `numerator` new ones. The other fields are post-split."""

    position_id: str
    market: str
    numerator: int
    denominator: int
    qty: Decimal
    entry_price: Decimal
    stop: Decimal
    target: Decimal | None
    plan: Plan = NO_PLAN


class OrderSplit(_Event, frozen=True):
    """A waiting order, adjusted for a split."""

    order: Order
    numerator: int
    denominator: int


class TradeFinished(_Event, frozen=True):
    trade: Trade


class FundingBooked(_Event, frozen=True):
    """`qty` is the size held at the settlement, negative when short. A positive `amount` was paid."""

    position_id: str
    market: str
    settled_ms: int
    qty: Decimal
    price: Decimal
    price_basis: str
    rate: Decimal
    amount: Decimal


class AlertTriggered(_Event, frozen=True):
    """`price` is the mid that reached it, or a bar's high or low."""

    alert: Alert
    price: Decimal
    recovered: bool = False


class AccountHalted(_Event, frozen=True):
    equity: Decimal
    midnight_equity: Decimal
    until_ms: int


class AccountBust(_Event, frozen=True):
    equity: Decimal


class AccountFrozen(_Event, frozen=True):
    """With `retired`, it can never resume."""

    retired: bool = False


class AccountResumed(_Event, frozen=True):
    pass


Event = (
    AccountOpened
    | OrderWaiting
    | OrderAmended
    | OrderFilled
    | OrderCancelled
    | PositionAmended
    | PositionSplit
    | OrderSplit
    | TradeFinished
    | FundingBooked
    | AlertTriggered
    | AccountHalted
    | AccountBust
    | AccountFrozen
    | AccountResumed
)

EVENT_TYPES: dict[str, type[Event]] = {
    "account.opened": AccountOpened,
    "order.waiting": OrderWaiting,
    "order.amended": OrderAmended,
    "order.filled": OrderFilled,
    "order.cancelled": OrderCancelled,
    "position.amended": PositionAmended,
    "position.split": PositionSplit,
    "order.split": OrderSplit,
    "trade.finished": TradeFinished,
    "funding.booked": FundingBooked,
    "alert.triggered": AlertTriggered,
    "account.halted": AccountHalted,
    "account.bust": AccountBust,
    "account.frozen": AccountFrozen,
    "account.resumed": AccountResumed,
}
EVENT_NAMES = {kind: name for name, kind in EVENT_TYPES.items()}


class LedgerEntry(Struct, frozen=True, gc=False):
    """An event with its place in a ledger: `seq` counts from 1 for each agent, with no gap."""

    agent: int
    seq: int
    at_ms: int
    event: Event
