"""Orders, positions, trades and alerts, as immutable values."""

import re
from decimal import Decimal
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from app.engine.money import ZERO
from app.engine.plans import NO_PLAN, Plan, Target, open_targets, with_targets
from app.engine.prices import Level
from skill_league.types.trading import Basis as Basis
from skill_league.types.trading import Direction as Direction
from skill_league.types.trading import EntryType as EntryType
from skill_league.types.trading import ExitReason as ExitReason
from skill_league.types.trading import FillDepth as FillDepth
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
    `through` is the price that traded through a waiting order, and so made it a maker fill. For a stop, it is
    the close of a bar that had passed it. `best` is the best quote behind a trailing stop.
    At a cycle's price, `bid` and `ask` are both that price, and `priced_ms` is when it was fixed.
    Where the rules walk the book, a taker's `depth` says if there was one. It took `levels` from the book of `book_ms`.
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
    best: Decimal | None = None
    depth: FillDepth | None = None
    book_ms: int | None = None
    levels: tuple[Level, ...] = ()


class Order(Struct, frozen=True, omit_defaults=True, gc=False):
    """An add names its `position_id` from the start. `oco` is the id of the earlier entry of a pair."""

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
    plan: Plan = NO_PLAN
    oco: str | None = None

    @property
    def sign(self) -> int:
        return 1 if self.side == "buy" else -1

    @property
    def targets(self) -> tuple[Target, ...]:
        return open_targets(self.target, self.plan)


class Position(Struct, frozen=True, omit_defaults=True, gc=False):
    """`target` is the furthest of its open `targets`."""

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
    plan: Plan = NO_PLAN
    # If only its plan has moved the stop within the minute of `stop_set_ms`: the stop as that minute began.
    stop_before: Decimal | None = None
    # The close of a bar that moved the stop and ended beyond it. The stop then fills at the next price.
    passed: Decimal | None = None

    @property
    def sign(self) -> int:
        return 1 if self.side == "long" else -1

    @property
    def targets(self) -> tuple[Target, ...]:
        return open_targets(self.target, self.plan)

    @property
    def closing_target(self) -> Decimal | None:
        """The target that closes all that is left, if there is one."""
        return next((each.price for each in self.targets if each.qty is None), None)

    def with_targets(self, targets: tuple[Target, ...]) -> "Position":
        target, plan = with_targets(self.plan, targets)
        return replace(self, target=target, plan=plan)

    def has_reached_stop(self, price: Decimal) -> bool:
        return (price - self.stop) * self.sign <= 0

    def can_reach(self, price: Decimal) -> bool:
        """Whether the market can get to this price before the stop or a target has closed the trade."""
        if self.passed is not None or self.has_reached_stop(price):
            return False
        return (closing := self.closing_target) is None or (closing - price) * self.sign > 0

    def is_due(self, at_ms: int) -> bool:
        return self.plan.max_hold_ms is not None and at_ms >= self.opened_ms + self.plan.max_hold_ms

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


class Alert(Struct, frozen=True, omit_defaults=True, gc=False):
    """It fires once, when its market's mid is at or beyond `price`."""

    id: str
    market: str
    when: Literal["above", "below"]
    price: Decimal
    set_ms: int
    remark: str | None = None

    @property
    def sign(self) -> int:
        return 1 if self.when == "above" else -1
