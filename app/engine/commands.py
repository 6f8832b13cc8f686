"""The commands that an account accepts, and the outcome of one."""

from decimal import Decimal
from typing import Literal

from msgspec import Struct

from app.engine.orders import Alert, EntryType, Order, Position, Side, Trade
from app.engine.refusal import Code

SizeUnit = Literal["qty", "notional", "risk", "equity_pct", "risk_pct"]


class PlanTerms(Struct, frozen=True, omit_defaults=True, gc=False):
    """A plan as an agent asks for it. On an amend, what is not named stays."""

    targets: tuple[Decimal, ...] = ()
    target_fractions: tuple[Decimal, ...] = ()
    breakeven_at: Decimal | None = None
    trail_pct: Decimal | None = None
    trail_from: Decimal | None = None
    max_hold_ms: int | None = None
    clear_trail: bool = False
    clear_breakeven: bool = False
    clear_max_hold: bool = False


class _Command(Struct, frozen=True, kw_only=True, omit_defaults=True, tag=True, tag_field="command", gc=False):
    remark: str | None = None
    # The start of the cycle whose price the sender expects. In any other cycle the command is refused.
    cycle_ms: int | None = None
    dry_run: bool = False


class Enter(_Command, frozen=True):
    market: str
    side: Side
    size: Decimal
    stop: Decimal | None
    unit: SizeUnit = "qty"
    type: EntryType = "market"
    price: Decimal | None = None
    target: Decimal | None = None
    max_risk: Decimal | None = None
    expires_in_ms: int | None = None
    stop_pct: Decimal | None = None
    plan: PlanTerms | None = None
    reverse: bool = False
    oco: str | None = None


class Add(_Command, frozen=True):
    position_id: str
    size: Decimal
    unit: SizeUnit = "qty"
    stop: Decimal | None = None
    type: EntryType = "market"
    price: Decimal | None = None
    expires_in_ms: int | None = None


class Amend(_Command, frozen=True):
    position_id: str
    stop: Decimal | None = None
    target: Decimal | None = None
    clear_target: bool = False
    # Its sender is over a limit, so it is refused unless all that it does is tighten the stop.
    tighten_only: bool = False
    plan: PlanTerms | None = None


class Close(_Command, frozen=True):
    """With neither `qty` nor `fraction`, it closes the whole position."""

    position_id: str
    qty: Decimal | None = None
    fraction: Decimal | None = None


class Cancel(_Command, frozen=True):
    order_id: str


class AmendOrder(_Command, frozen=True):
    """Changes a waiting entry or add. What is not named stays."""

    order_id: str
    size: Decimal | None = None
    unit: SizeUnit = "qty"
    type: Literal["limit", "breakout"] | None = None
    price: Decimal | None = None
    stop: Decimal | None = None
    stop_pct: Decimal | None = None
    target: Decimal | None = None
    clear_target: bool = False
    max_risk: Decimal | None = None
    expires_in_ms: int | None = None
    plan: PlanTerms | None = None


class CloseAll(_Command, frozen=True):
    """Cancels every waiting order and closes every position, each on its own market's price."""


class SetAlert(_Command, frozen=True):
    market: str
    when: Literal["above", "below"]
    price: Decimal


class DeleteAlert(_Command, frozen=True):
    alert_id: str


class Open(_Command, frozen=True):
    """Opens the account if it is not open yet."""


class Freeze(_Command, frozen=True):
    # For good, at the agent's own wish.
    retire: bool = False


class Resume(_Command, frozen=True):
    pass


# Each of these waits for the price of one market.
TradingCommand = Enter | Add | Amend | Close | Cancel | AmendOrder
Command = TradingCommand | CloseAll | SetAlert | DeleteAlert | Open | Freeze | Resume


class Preview(Struct, frozen=True, gc=False):
    """A dry run's figures. An order that would wait counts as filled at its price."""

    risk: Decimal
    fee: Decimal
    loss_at_stop: Decimal


class Left(Struct, frozen=True, gc=False):
    """A position or waiting order that a `CloseAll` could not end, with the refusal that it met."""

    id: str
    market: str
    code: Code
    message: str


class ClosedAll(Struct, frozen=True, gc=False):
    trades: tuple[Trade, ...]
    cancelled: tuple[Order, ...]
    left: tuple[Left, ...]


class Outcome(Struct, frozen=True, omit_defaults=True, gc=False):
    """An accepted command's result. `seq` is the ledger's head after it, and `mid` the price that it saw."""

    seq: int
    order: Order | None = None
    position: Position | None = None
    trade: Trade | None = None
    mid: Decimal | None = None
    preview: Preview | None = None
    closed_all: ClosedAll | None = None
    alert: Alert | None = None
    # It was to clear a target, and there was none.
    cleared_nothing: bool = False
