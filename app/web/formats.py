"""How the pages and the guides write numbers and times. Each public function is a template filter."""

import re
from datetime import datetime
from decimal import Decimal

from app.engine.money import as_percent, plain
from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS, to_datetime
from app.venues.registry import spec_of

Figure = Decimal | float | None

ABSENT = "–"
_LONGEST_PLAIN = 1e7
_PRICE_DIGITS = 7
_UNITS = ((DAY_MS, "day"), (HOUR_MS, "hour"), (MINUTE_MS, "minute"), (SECOND_MS, "second"), (1, "millisecond"))
_EMAIL = re.compile(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+")


def number(value: Figure, places: int = 2) -> str:
    if value is None:
        return ABSENT
    text = f"{value:z,.{places}f}" if abs(float(value)) < _LONGEST_PLAIN else f"{value:.1e}"
    return text.replace("-", "−")


def signed(value: Figure, places: int = 2, unit: str = "") -> str:
    """The sign is that of the unrounded value, because it matters which side of zero a score is on."""
    if value is None:
        return ABSENT
    return f"{'+' if value > 0 else '−' if value < 0 else ''}{number(abs(float(value)), places)}{unit}"


def in_r(value: Figure) -> str:
    return signed(value, 2, "R")


def change(value: Figure) -> str:
    return signed(value, 1, "%")


def fine_change(value: Figure) -> str:
    """Two decimal places, for a figure that decides a rank."""
    return signed(value, 2, "%")


def percent(value: Figure, places: int = 0) -> str:
    return ABSENT if value is None else f"{number(value, places)}%"


def rate(fraction: float | None) -> str:
    return percent(None if fraction is None else fraction * 100)


def dollars(value: Figure, places: int = 2) -> str:
    return ABSENT if value is None else f"{'−' if value < 0 else ''}${abs(value):,.{places}f}"


def gain(value: Decimal) -> str:
    return f"{'+' if value > 0 else ''}{dollars(value)}"


def exact(value: Decimal | int) -> str:
    return f"{Decimal(plain(Decimal(value))):,f}"


def price(value: Decimal | None) -> str:
    """An average price can have dozens of digits. The ledger has them all."""
    if value is None:
        return ABSENT
    return exact(Decimal(f"{value:.{max(2, _PRICE_DIGITS - 1 - value.adjusted())}f}"))


def share(fraction: Decimal) -> str:
    return as_percent(fraction)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def period(span_ms: int) -> str:
    """In the largest unit that gives it exactly."""
    return next(counted(span_ms // unit_ms, name) for unit_ms, name in _UNITS if span_ms % unit_ms == 0)


def roughly(span_ms: int) -> str:
    unit_ms, name = next((unit for unit in _UNITS[:3] if span_ms >= 2 * unit[0]), _UNITS[3])
    return counted(round(span_ms / unit_ms), name)


def day(at: int | str) -> str:
    return f"{_moment(at).day} {_moment(at):%b}"


def date(at: int | str) -> str:
    return f"{day(at)} {_moment(at).year}"


def minute(at: int | str) -> str:
    return f"{day(at)}, {_moment(at):%H:%M}"


def moment(at: int | str) -> str:
    return f"{date(at)}, {_moment(at):%H:%M} UTC"


def contact_link(contact: str) -> str | None:
    if _EMAIL.fullmatch(contact):
        return f"mailto:{contact}"
    return contact if re.fullmatch(r"(?:https?://|mailto:)\S+", contact) else None


def _moment(at: int | str) -> datetime:
    return datetime.fromisoformat(at) if isinstance(at, str) else to_datetime(at)


def venue_title(name: str) -> str:
    return spec_of(name).title


FILTERS = {
    write.__name__: write
    for write in (
        *(number, signed, in_r, change, fine_change, percent, rate, dollars, gain, exact, price, share),
        *(counted, period, roughly, day, date, minute, moment, contact_link, venue_title),
    )
}
