"""The published format of a ledger entry, as far as the check reads it."""

from fractions import Fraction
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from app.verify.exact import read_decimal
from app.verify.faults import Fault, shown

_Shape = TypeVar("_Shape")


def shaped(value: object, shape: type[_Shape]) -> _Shape:
    try:
        return msgspec.convert(value, shape, dec_hook=read_decimal)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Fault(f"it is not in the ledger's format: {shown(error, longest=200)}") from None


class LedgerEntry(Struct, frozen=True):
    v: int
    agent: int
    seq: int
    at: str
    type: str
    data: dict[str, Any]
    prev: str
    hash: str


class Opening(Struct, frozen=True):
    capital: Fraction
    rulebook: str
    prices: Literal["live", "simulated", "recorded"]
    practice: bool = False


class Fill(Struct, frozen=True):
    at_ms: int
    price: Fraction
    fee: Fraction
    fee_rate: Fraction
    slippage: Fraction
    liquidity: Literal["maker", "taker"]
    bid: Fraction
    ask: Fraction
    basis: Literal["quote", "trade", "bar", "cycle"]
    through: Fraction | None = None
    recovered: bool = False
    priced_ms: int | None = None
    best: Fraction | None = None
    depth: Literal["book", "flat"] | None = None
    book_ms: int | None = None
    levels: tuple[tuple[Fraction, Fraction], ...] = ()


class Target(Struct, frozen=True):
    price: Fraction
    qty: Fraction | None = None


class Trail(Struct, frozen=True):
    pct: Fraction
    tick: Fraction
    figures: Annotated[int, Meta(ge=1, le=30)] | None = None
    start: Fraction | None = None
    best: Fraction | None = None


class Plan(Struct, frozen=True):
    targets: tuple[Target, ...] = ()
    breakeven_at: Fraction | None = None
    trail: Trail | None = None
    max_hold_ms: int | None = None


class Order(Struct, frozen=True):
    id: str
    market: str
    side: Literal["buy", "sell"]
    type: Literal["market", "limit", "breakout", "stop", "target"]
    intent: Literal["entry", "add", "exit"]
    status: Literal["waiting", "filled", "cancelled"]
    qty: Fraction
    placed_ms: int
    price: Fraction | None = None
    stop: Fraction | None = None
    target: Fraction | None = None
    max_risk: Fraction | None = None
    expires_ms: int | None = None
    remark: str | None = None
    position_id: str | None = None
    fill: Fill | None = None
    plan: Plan = Plan()
    oco: str | None = None

    @property
    def sign(self) -> int:
        return 1 if self.side == "buy" else -1


class OrderEvent(Struct, frozen=True):
    order: Order
    risk: Fraction | None = None
    rulebook: str | None = None
    profit: Fraction | None = None


class Amendment(Struct, frozen=True):
    position_id: str
    market: str
    stop: Fraction
    target: Fraction | None
    unwatched: dict[str, int] | None = None
    plan: Plan = Plan()
    breakeven: Fraction | None = None


class Ratio(Struct, frozen=True):
    numerator: Annotated[int, Meta(ge=1, le=10**9)]
    denominator: Annotated[int, Meta(ge=1, le=10**9)]

    def size(self, old: Fraction) -> Fraction:
        return round(old * self.numerator / self.denominator, 16)

    def level(self, old: Fraction | None) -> Fraction | None:
        return None if old is None else round(old * self.denominator / self.numerator, 8)


class PositionSplit(Ratio, frozen=True):
    position_id: str
    market: str
    qty: Fraction
    entry_price: Fraction
    stop: Fraction
    target: Fraction | None
    plan: Plan = Plan()


class OrderSplit(Ratio, frozen=True):
    order: Order


class Trade(Struct, frozen=True):
    id: str
    market: str
    side: Literal["long", "short"]
    rulebook: str
    qty: Fraction
    entry_price: Fraction
    exit_price: Fraction
    pnl: Fraction
    fees: Fraction
    funding: Fraction
    risk: Fraction
    r: Fraction
    exit_reason: str
    opened_ms: int
    closed_ms: int
    recovered: bool = False
    unwatched: bool = False


class Finish(Struct, frozen=True):
    trade: Trade


class Funding(Struct, frozen=True):
    position_id: str
    market: str
    settled_ms: int
    qty: Fraction
    price: Fraction
    rate: Fraction
    amount: Fraction


class Alert(Struct, frozen=True):
    id: str
    when: Literal["above", "below"]
    price: Fraction


class AlertEvent(Struct, frozen=True):
    alert: Alert
    price: Fraction


class Halt(Struct, frozen=True):
    equity: Fraction
    midnight_equity: Fraction


class Frozen(Struct, frozen=True):
    retired: bool = False


class Bust(Struct, frozen=True):
    equity: Fraction
