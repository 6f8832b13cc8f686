"""Turning a rulebook file's values into a `Rulebook`. Each error names the key, its value and what is allowed."""

import difflib
import re
from collections.abc import Collection
from datetime import UTC, date, datetime, time
from decimal import Decimal, InvalidOperation
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from msgspec import Struct
from msgspec.structs import asdict, fields

from app.engine.money import plain
from app.engine.rulebook import Edition, Rulebook, Venue
from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS
from app.venues.registry import VENUES

_MOST_SYMBOLS = 200

# The least and the most of each number, by the last part of its key.
_SHARES = {
    "taker_fee": ("0", "0.01"),
    "maker_fee": ("0", "0.01"),
    "slippage": ("0", "0.01"),
    "max_jump": ("0.01", "0.9"),
    "position_risk": ("0.0001", "1"),
    "total_risk": ("0.0001", "1"),
    "daily_loss": ("0.0001", "0.99"),
    "range_share": ("0.5", "0.999"),
}
_RANGES: dict[str, tuple[int | str, int | str]] = {
    **_SHARES,
    "version": (1, 10**6),
    "capital": (1, 10**9),
    "cycle_ms": (500, DAY_MS),
    "webhook_failures": (1, 1000),
    "stale_after_ms": (1000, HOUR_MS),
    "markets_per_venue": (1, _MOST_SYMBOLS),
    "min_turnover": (0, 10**12),
    "book_wait_ms": (100, MINUTE_MS),
    "clock_tolerance_ms": (0, 1000),
    "leverage": ("0.1", 100),
    "positions": (1, _MOST_SYMBOLS),
    "idle_days": (1, 3650),
    "resamples": (100, 100_000),
    "min_trades": (1, 10_000),
    "candidate_days": (1, 3650),
    "open_losses_gap": (0, 10),
    "small_moves_below": (0, 10),
    "mark_interval_ms": (500, DAY_MS),
    "walk_ins_per_day": (0, 10**6),
    "min_days": (0, 3650),
    "days": (1, 3650),
}
_TEXTS = {
    "name": (r"[A-Za-z0-9][A-Za-z0-9._-]{0,39}", "up to 40 letters, digits, dots, dashes and underscores"),
    "title": (r"[^\x00-\x1f]{0,80}", "one line of up to 80 characters"),
    "description": (r"[^\x00-\x1f]{0,400}", "one line of up to 400 characters"),
}
_SYMBOL = (r"[A-Za-z0-9][A-Za-z0-9./-]{0,29}", 'a symbol as the venue writes it, such as "BTCUSDT" or "BRK-B"')
_YEARS = range(2015, 2071)


class Wrong(Exception):
    pass


def checked(values: dict[str, Any]) -> Rulebook:
    rules = Rulebook(**asdict(_table("", values, Edition)))
    _check_venues(rules)
    _check_times(rules)
    _check_ranking(rules)
    if rules.fills.price == "cycle" and not rules.admission.invite_only:
        raise Wrong(
            'fills.price is "cycle" and admission.invite_only is false. Anyone who watches live prices can beat a '
            'cycle\'s price, so set invite_only = true, or price = "book".'
        )
    return rules


def shown(value: object) -> str:
    if isinstance(value, dict):
        return "a table"
    text = str(value).lower() if isinstance(value, bool) else repr(value) if isinstance(value, str) else str(value)
    return text if len(text) <= 60 else f"{text[:60]}..."


def nearest(written: object, known: Collection[str]) -> str:
    close = difflib.get_close_matches(str(written).lower(), list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""


def _wrong(key: str, value: object, allowed: str, advice: str = "") -> Wrong:
    return Wrong(f"{key} is {shown(value)}, and must be {allowed}.{advice}")


def _value(key: str, value: object, kind: Any) -> Any:
    if get_origin(kind) in (Union, UnionType):
        # The other choice is None, or the `str` with which a client reads a newer league's value.
        kind = get_args(kind)[0]
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Literal:
        if value not in parts:
            raise _wrong(key, value, f"one of: {', '.join(parts)}", nearest(value, parts))
        return value
    if origin is dict:
        return _venues(key, value, parts[1])
    if origin is tuple:
        return _symbols(key, value)
    if issubclass(kind, Struct):
        return _table(f"{key}.", value, kind)
    if kind is bool:
        if not isinstance(value, bool):
            raise _wrong(key, value, "true or false, without quotes")
        return value
    if kind is str:
        return _text(key, value, *_TEXTS[key])
    return _moment(key, value) if kind is datetime else _number(key, value, kind)


def _table(prefix: str, value: object, kind: type[Struct]) -> Any:
    if not isinstance(value, dict):
        raise _wrong(prefix[:-1], value, f"a table, such as [{prefix[:-1]}]")
    known = {field.name: field for field in fields(kind)}
    for name in value:
        if name not in known:
            raise Wrong(
                f"{prefix}{shown(name)[1:-1]} is not a key.{_home_of(name) or nearest(name, known)} {_keys(known)}"
            )
    for name, field in known.items():
        if field.required and name not in value:
            advice = 'To give only what differs, begin with extends = "open".'
            if kind is Venue:
                advice = "A venue needs taker_fee, maker_fee and slippage, unless the rulebook that is extended has it."
            raise Wrong(f"{prefix}{name} is missing. {advice}")
    return kind(**{name: _value(prefix + name, each, known[name].type) for name, each in value.items()})


def _keys(known: Collection[str]) -> str:
    return f"The keys there are: {', '.join(known)}."


def _home_of(name: str) -> str:
    """For a true key in the wrong place, which is what adding a line to the end of a file often gives."""
    if name == "extends" or name in Edition.__struct_fields__:
        return " It belongs at the top of the file, before any [table]."
    for section in fields(Edition):
        if name in getattr(section.type, "__struct_fields__", ()):
            return f" It belongs under [{section.name}]."
    return ""


def _venues(key: str, value: object, kind: type[Struct]) -> dict[str, Any]:
    if not isinstance(value, dict) or not value:
        raise Wrong(f"{key} must hold at least one table, such as [{key}.bybit].")
    for name in value:
        if name not in VENUES:
            raise Wrong(f"{shown(name)} is not a venue.{nearest(name, VENUES)} The venues are: {', '.join(VENUES)}.")
    return {name: _table(f"{key}.{name}.", each, kind) for name, each in value.items()}


def _symbols(key: str, value: object) -> tuple[str, ...]:
    if not isinstance(value, list) or len(value) > _MOST_SYMBOLS:
        raise _wrong(key, value, f'a list of up to {_MOST_SYMBOLS} symbols, such as ["AAPL", "MSFT"]')
    return tuple(dict.fromkeys(_text(f"an item of {key}", each, *_SYMBOL) for each in value))


def _text(key: str, value: object, pattern: str, allowed: str) -> str:
    if not isinstance(value, str) or not re.fullmatch(pattern, value.strip()):
        raise _wrong(key, value, allowed)
    return value.strip()


def _number(key: str, value: object, kind: type) -> Decimal | int:
    name = key.rpartition(".")[2]
    least, most = map(Decimal, _RANGES[name])
    allowed = f"a {'whole ' if kind is int else ''}number from {plain(least)} to {plain(most)}"
    is_percent = name in _SHARES and isinstance(value, str) and value.strip().endswith("%")
    try:
        number = Decimal(str(value).strip().removesuffix("%") if is_percent else str(value))
    except InvalidOperation:
        raise _wrong(key, value, allowed) from None
    if not number.is_finite() or abs(number.adjusted()) > 20:
        raise _wrong(key, value, allowed)
    if name in _SHARES and (is_percent or number > most) and least <= number / 100 <= most:
        advice = f" Shares are fractions: for {plain(number)}%, write {plain(number / 100)}."
        raise _wrong(key, value, allowed, advice)
    if is_percent or not least <= number <= most or number != round(number, 0 if kind is int else 8):
        raise _wrong(key, value, allowed if kind is int else f"{allowed}, with at most 8 decimal places")
    return int(number) if kind is int else number


def _moment(key: str, value: object) -> datetime:
    """A date is its first moment. A time with no offset is UTC, like every time in the league."""
    allowed = f"a date from {_YEARS[0]} to {_YEARS[-1]}, such as 2027-03-01 or 2027-03-01T14:30:00Z"
    moment = value
    if isinstance(value, str):
        try:
            moment = datetime.fromisoformat(value.strip())
        except ValueError:
            raise _wrong(key, value, allowed) from None
    if not isinstance(moment, date) or moment.year not in _YEARS:
        raise _wrong(key, value, allowed)
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time())
    return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)


def _check_venues(rules: Rulebook) -> None:
    for name, venue in rules.venues.items():
        if not VENUES[name].lists_markets and venue.symbols is None:
            raise Wrong(f"venues.{name}.symbols is missing: {name} lists only the markets that a rulebook names.")
        if venue.symbols == () and not venue.context:
            raise Wrong(f"venues.{name}.symbols is empty. Name a market, or drop the venue with venues.{name} = false.")
        pattern, example = VENUES[name].symbol_format
        for symbol in (*(venue.symbols or ()), *venue.context):
            if not re.fullmatch(pattern, symbol):
                raise _wrong(f"a market of venues.{name}", symbol, f'a pair as {name} writes it, such as "{example}"')


def _check_ranking(rules: Rulebook) -> None:
    venues = rules.venues.values()
    if rules.ranking.figure != "cost_adjusted_excess" or any(venue.symbols is None for venue in venues):
        return
    named = [symbol for venue in venues for symbol in (*(venue.symbols or ()), *venue.context)]
    for coin in ("BTC", "ETH"):
        if not any(re.fullmatch(rf"{coin}(/?USD[TC]?)?", symbol) for symbol in named):
            raise Wrong(
                f'ranking.figure is "cost_adjusted_excess", which is measured against holding BTC and ETH, and no '
                f"venue has {coin}, so nobody could be ranked. Add it to a venue's symbols or context."
            )


def _check_times(rules: Rulebook) -> None:
    dates = rules.dates
    if dates.end is not None and dates.days is not None:
        raise Wrong(f"dates.end is {dates.end} and dates.days is {dates.days}. Take one of them out.")
    if dates.start is not None and dates.end is not None and dates.end <= dates.start:
        raise _wrong("dates.end", dates.end, f"later than dates.start, {dates.start}")
    # A price must not outlive a night, in which an exchange's shares can split.
    if rules.fills.price == "cycle" and DAY_MS // 2 < rules.cycle_ms < DAY_MS:
        raise _wrong("cycle_ms", rules.cycle_ms, f"at most half a day, {DAY_MS // 2}, or a whole one, {DAY_MS}")
