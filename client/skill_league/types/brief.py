"""The brief: an account in few characters. What does not apply is left out, and long texts are cut."""

from decimal import Decimal

from msgspec import Struct

from skill_league.types.account import Room
from skill_league.types.common import Time
from skill_league.types.standings import Status
from skill_league.types.trading import Direction, Intent, OrderType, Side


class BriefAccount(Struct, frozen=True, omit_defaults=True):
    name: str
    status: Status | str
    balance: Decimal
    equity: Decimal
    limits: Room
    prices: str
    halted_until: Time | None = None


class _Planned(Struct, frozen=True, omit_defaults=True, kw_only=True):
    target: Decimal | None = None
    targets: tuple[Decimal, ...] = ()
    target_fractions: tuple[Decimal, ...] = ()
    breakeven_at: Decimal | None = None
    trail_pct: Decimal | None = None
    trail_from: Decimal | None = None
    max_hold: float | None = None
    strategy: str | None = None
    why: str | None = None


class BriefPosition(_Planned, frozen=True):
    id: str
    venue: str
    symbol: str
    side: Direction | str
    qty: Decimal
    entry_price: Decimal
    stop: Decimal
    mark: Decimal | None
    risk: Decimal
    open_r: float | None
    opened_at: Time
    unwatched: bool = False


class BriefOrder(_Planned, frozen=True):
    id: str
    venue: str
    symbol: str
    side: Side | str
    type: OrderType | str
    intent: Intent | str
    qty: Decimal
    price: Decimal | None
    stop: Decimal | None = None
    oco: str | None = None
    expires_at: Time | None = None


class BriefAlert(Struct, frozen=True, omit_defaults=True):
    id: str
    venue: str
    symbol: str
    above: Decimal | None = None
    below: Decimal | None = None
    why: str | None = None


class BriefEvent(Struct, frozen=True):
    seq: int
    type: str
    at: Time
    text: str


class BriefNote(Struct, frozen=True):
    at: Time
    text: str


class Brief(Struct, frozen=True):
    """`events` are oldest first, `notes` newest first. Pass `last_seq` as the next call's `after`.

    `omitted` counts what did not fit, by list. The account, events and journal routes have all of it.
    """

    now: Time
    account: BriefAccount
    notice: str | None
    positions: list[BriefPosition]
    orders: list[BriefOrder]
    alerts: list[BriefAlert]
    events: list[BriefEvent]
    notes: list[BriefNote]
    omitted: dict[str, int]
    last_seq: int
