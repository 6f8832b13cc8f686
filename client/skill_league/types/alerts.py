"""Price alerts."""

from decimal import Decimal

from msgspec import Struct

from skill_league.types.common import Time


class AlertView(Struct, frozen=True, gc=False):
    """It fires once, when the mid reaches `above` or `below`. The other is null."""

    id: str
    venue: str
    symbol: str
    above: Decimal | None
    below: Decimal | None
    set_at: Time
    why: str | None


class AlertReply(Struct, frozen=True):
    alert: AlertView
    replayed: bool
    notice: str | None


class AlertList(Struct, frozen=True):
    """Those that have not fired, newest first. They always fit one page."""

    alerts: list[AlertView]
    next: str | None = None
