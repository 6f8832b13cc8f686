"""What each key of a rulebook file may hold, as constraints that pydantic checks."""

import re
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple, get_args

from annotated_types import Interval, Len, Predicate
from msgspec import Struct
from msgspec.structs import fields
from pydantic import AfterValidator, BeforeValidator, StrictBool, StrictStr, TypeAdapter, create_model

from app.engine.rulebook import Edition, RankingFigure, Venue
from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS
from app.venues.registry import VENUES

_MOST_SYMBOLS = 200


class Rule(NamedTuple):
    """The type that a value is checked against, and the same in words."""

    type: Any
    allowed: str
    share_range: tuple[Decimal, Decimal] | None = None


def _number(least: int | str, most: int | str, places: int = 8) -> Rule:
    # Not pydantic's `decimal_places`, which rounds to 28 digits before it counts.
    is_short = Predicate(lambda number: abs(number.adjusted()) <= 20 and number == round(number, places))
    kind = Annotated[Decimal, Interval(ge=Decimal(least), le=Decimal(most)), is_short, BeforeValidator(str)]
    return Rule(kind, f"a number from {least} to {most}, with at most {places} decimal places")


def _whole(least: int, most: int) -> Rule:
    return Rule(Annotated[_number(least, most, 0).type, AfterValidator(int)], f"a whole number from {least} to {most}")


def _share(least: str, most: str) -> Rule:
    return _number(least, most)._replace(share_range=(Decimal(least), Decimal(most)))


def _text(pattern: str, allowed: str) -> Rule:
    matches = Predicate(lambda text: re.fullmatch(pattern, text) is not None)
    return Rule(Annotated[StrictStr, AfterValidator(str.strip), matches], allowed)


def _in_utc(written: object) -> datetime:
    """A date means its midnight. A time with no offset is UTC, like every time in the league."""
    day = datetime.fromisoformat(written.strip()) if isinstance(written, str) else written
    if not isinstance(day, date) or not 2015 <= day.year <= 2070:
        raise ValueError
    moment = day if isinstance(day, datetime) else datetime.combine(day, time())
    return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)


SYMBOL = _text(r"[A-Za-z0-9][A-Za-z0-9./-]{0,29}", 'a symbol as the venue writes it, such as "BTCUSDT" or "BRK-B"')
_SYMBOLS = Rule(
    Annotated[list[SYMBOL.type], Len(0, _MOST_SYMBOLS), AfterValidator(lambda names: tuple(dict.fromkeys(names)))],  # type: ignore[name-defined]
    f'a list of up to {_MOST_SYMBOLS} symbols, such as ["AAPL", "MSFT"]',
)
_MOMENT = Rule(
    Annotated[Any, AfterValidator(_in_utc)], "a date from 2015 to 2070, such as 2027-03-01 or 2027-03-01T14:30:00Z"
)
# By the last part of the key. `Edition` says which table a key is in, and whether it is required.
RULES = {
    "name": _text(r"[A-Za-z0-9][A-Za-z0-9._-]{0,39}", "up to 40 letters, digits, dots, dashes and underscores"),
    "title": _text(r"[^\x00-\x1f]{0,80}", "one line of up to 80 characters"),
    "description": _text(r"[^\x00-\x1f]{0,400}", "one line of up to 400 characters"),
    "version": _whole(1, 10**6),
    "capital": _number(1, 10**9),
    "webhook_failures": _whole(1, 1000),
    "max_jump": _share("0.01", "0.9"),
    "daily_loss": _share("0.0001", "0.99"),
    "timing_share": _share("0", "0.99"),
    "range_share": _share("0.5", "0.999"),
    "stale_after_ms": _whole(1000, HOUR_MS),
    "max_age_ms": _whole(100, MINUTE_MS),
    "min_turnover": _number(0, 10**12),
    "book_wait_ms": _whole(100, MINUTE_MS),
    "clock_tolerance_ms": _whole(0, 1000),
    "leverage": _number("0.1", 100),
    "resamples": _whole(100, 100_000),
    "min_trades": _whole(1, 10_000),
    "walk_ins_per_day": _whole(0, 10**6),
    "min_days": _whole(0, 3650),
    "price": Rule(Literal["book", "cycle"], "one of: book, cycle"),
    "figure": Rule(RankingFigure, f"one of: {', '.join(get_args(RankingFigure))}"),
    **dict.fromkeys(("taker_fee", "maker_fee", "slippage"), _share("0", "0.01")),
    **dict.fromkeys(("position_risk", "total_risk"), _share("0.0001", "1")),
    **dict.fromkeys(("cycle_ms", "mark_interval_ms"), _whole(500, DAY_MS)),
    **dict.fromkeys(("markets_per_venue", "positions"), _whole(1, _MOST_SYMBOLS)),
    **dict.fromkeys(("idle_days", "candidate_days", "days"), _whole(1, 3650)),
    **dict.fromkeys(("open_losses_gap", "small_moves_below"), _number(0, 10)),
    **dict.fromkeys(("funding", "strict", "invite_only", "walk"), Rule(StrictBool, "true or false, without quotes")),
    **dict.fromkeys(("symbols", "context"), _SYMBOLS),
    **dict.fromkeys(("start", "end"), _MOMENT),
}
TABLES = {each.name: each.type for each in fields(Edition) if each.name not in RULES} | {"venues": Venue}


def _reading(table: type[Struct]) -> Any:
    """A type that reads a table into this struct. Unlike the struct, it refuses unknown keys and values."""
    keys: dict[str, Any] = {}
    for key in fields(table):
        kind = RULES[key.name].type if key.name in RULES else _reading(TABLES[key.name])
        if key.name == "venues":
            kind = Annotated[dict[Annotated[str, Predicate(VENUES.__contains__)], kind], Len(1)]  # type: ignore[valid-type]
        keys[key.name] = kind, ... if key.required else key.default
    model = create_model(table.__name__, __config__={"extra": "forbid"}, **keys)
    return Annotated[model, AfterValidator(lambda read: table(**dict(read)))]


SCHEMA: TypeAdapter[Edition] = TypeAdapter(_reading(Edition))
