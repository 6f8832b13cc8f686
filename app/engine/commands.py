"""The commands that an account accepts, and the outcome of one."""

from decimal import Decimal
from typing import Literal

from msgspec import Struct

from app.engine.orders import EntryType, Order, Position, Side, Trade

SizeUnit = Literal["qty", "notional", "risk", "equity_pct"]


class _Command(Struct, frozen=True, kw_only=True, omit_defaults=True, tag=True, tag_field="command", gc=False):
    remark: str | None = None
    # The start of the cycle whose price the sender expects. In any other cycle the command is refused.
    cycle_ms: int | None = None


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
    dry_run: bool = False


class Add(_Command, frozen=True):
    position_id: str
    size: Decimal
    unit: Literal["qty", "notional"] = "qty"
    stop: Decimal | None = None


class Amend(_Command, frozen=True):
    position_id: str
    stop: Decimal | None = None
    target: Decimal | None = None
    clear_target: bool = False
    # Its sender is over a limit, so it is refused unless all that it does is tighten the stop.
    tighten_only: bool = False


class Close(_Command, frozen=True):
    """With neither `qty` nor `fraction`, it closes the whole position."""

    position_id: str
    qty: Decimal | None = None
    fraction: Decimal | None = None


class Cancel(_Command, frozen=True):
    order_id: str


class Open(_Command, frozen=True):
    """Opens the account if it is not open yet."""


class Freeze(_Command, frozen=True):
    pass


class Resume(_Command, frozen=True):
    pass


TradingCommand = Enter | Add | Amend | Close | Cancel
Command = TradingCommand | Open | Freeze | Resume


class Outcome(Struct, frozen=True, omit_defaults=True, gc=False):
    """An accepted command's result. `seq` is the ledger's head after it, and `mid` the price that it saw."""

    seq: int
    order: Order | None = None
    position: Position | None = None
    trade: Trade | None = None
    mid: Decimal | None = None
