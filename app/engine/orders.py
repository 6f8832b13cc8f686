"""Orders, positions and trades, as immutable values."""

import re
from decimal import Decimal
from typing import Literal

from msgspec import Struct

from app.engine.money import ZERO
from skill_league.types.trading import Basis as Basis
from skill_league.types.trading import Direction as Direction
from skill_league.types.trading import EntryType as EntryType
from skill_league.types.trading import ExitReason as ExitReason
from skill_league.types.trading import Intent as Intent
from skill_league.types.trading import OrderStatus as OrderStatus
from skill_league.types.trading import OrderType as OrderType
from skill_league.types.trading import Side as Side

IdKind = Literal["ord", "pos"]

_ID = re.compile(r"(ord|pos)_([1-9][0-9]{0,14})_([1-9][0-9]{0,14})")


def make_id(kind: IdKind, agent: int, seq: int) -> str:
    """The id of an order or a position, made from the `seq` of the ledger entry that created it."""
    return f"{kind}_{agent}_{seq}"


def seq_of(kind: IdKind, agent: int, identifier: str) -> int | None:
    """The `seq` in an id, or None if it is not one of this agent's ids."""
    match = _ID.fullmatch(identifier)
    return int(match[3]) if match and match[1] == kind and int(match[2]) == agent else None


class Fill(Struct, frozen=True, omit_defaults=True, gc=False):
    """A fill with everything that an outsider needs to recompute it.

    `bid` and `ask` are the quote behind it; from a bar, both are the price that the bar rules give.
    `through` is the price that traded through a waiting order, and so made it a maker fill.
    At a cycle's price, `bid` and `ask` are both that price, and `priced_ms` is when it was fixed.
    """

    at_ms: int
    price: Decimal
    fee: Decimal
    fee_rate: Decimal
    slippage: Decimal
    liquidity: Literal["maker", "taker"]
    bid: Decimal
    ask: Decimal
    basis: Basis
    through: Decimal | None = None
    recovered: bool = False
    priced_ms: int | None = None


class Order(Struct, frozen=True, omit_defaults=True, gc=False):
    id: str
    market: str
    side: Side
    type: OrderType
    intent: Intent
    status: OrderStatus
    qty: Decimal
    placed_ms: int
    price: Decimal | None = None
    stop: Decimal | None = None
    target: Decimal | None = None
    max_risk: Decimal | None = None
    expires_ms: int | None = None
    position_id: str | None = None
    fill: Fill | None = None
    cancel_reason: str | None = None
    # The salted digest of the command's free text, which is kept outside the ledger.
    remark: str | None = None

    @property
    def sign(self) -> int:
        return 1 if self.side == "buy" else -1


class Position(Struct, frozen=True, omit_defaults=True, gc=False):
    id: str
    market: str
    side: Direction
    rulebook: str
    qty: Decimal
    entry_price: Decimal
    stop: Decimal
    risk: Decimal
    fees: Decimal
    entered_qty: Decimal
    entered_value: Decimal
    opened_ms: int
    sized_ms: int
    stop_set_ms: int
    target_set_ms: int
    target: Decimal | None = None
    exited_value: Decimal = ZERO
    realised: Decimal = ZERO
    funding: Decimal = ZERO
    remark: str | None = None
    # During some outage its stop could not be checked.
    unwatched: bool = False

    @property
    def sign(self) -> int:
        return 1 if self.side == "long" else -1

    def meets(self, low: Decimal, high: Decimal) -> bool:
        """Whether prices from `low` to `high` reach its stop or its target."""
        below, above = (self.stop, self.target) if self.side == "long" else (self.target, self.stop)
        return (below is not None and low <= below) or (above is not None and high >= above)

    def profit_at(self, price: Decimal, qty: Decimal) -> Decimal:
        return (price - self.entry_price if self.side == "long" else self.entry_price - price) * qty


class Trade(Struct, frozen=True, omit_defaults=True, gc=False):
    """One position from flat to flat. `pnl` is net of fees and funding; the prices are averages by size."""

    id: str
    market: str
    side: Direction
    rulebook: str
    qty: Decimal
    entry_price: Decimal
    exit_price: Decimal
    pnl: Decimal
    fees: Decimal
    funding: Decimal
    risk: Decimal
    r: Decimal
    exit_reason: ExitReason
    opened_ms: int
    closed_ms: int
    recovered: bool = False
    remark: str | None = None
    exit_remark: str | None = None
    unwatched: bool = False
