"""Turning a rulebook file's values into a `Rulebook`. Each error names the key, its value and what is allowed."""

import difflib
import re
from collections.abc import Collection
from contextlib import suppress
from decimal import Decimal
from functools import reduce
from operator import getitem
from typing import Any, Literal, get_args, get_origin

from msgspec.structs import asdict
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from app.engine.money import plain
from app.engine.rulebook import Edition, Rulebook, Venue
from app.engine.times import DAY_MS
from app.rulebooks.schema import RULES, SCHEMA, SYMBOL, TABLES, Rule
from app.venues.registry import VENUES


class Wrong(Exception):
    pass


def checked(values: dict[str, Any]) -> Rulebook:
    try:
        rules = Rulebook(**asdict(SCHEMA.validate_python(values)))
    except ValidationError as error:
        # A misspelt key also leaves one missing, and the misspelling is the more useful to report.
        misspelt = (each for each in error.errors() if each["type"] == "extra_forbidden" or each["loc"][-1] == "[key]")
        raise _explained(values, next(misspelt, error.errors()[0])) from None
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


def _explained(values: Any, error: ErrorDetails) -> Wrong:
    *tables, name = path = [part for part in error["loc"] if isinstance(part, str)]
    key, table = ".".join(path), TABLES[tables[0]] if tables else Edition
    if error["type"] == "extra_forbidden":
        key, known = ".".join([*tables, shown(name)[1:-1]]), table.__struct_fields__
        advice = _home_of(name) or nearest(name, known)
        return Wrong(f"{key} is not a key.{advice} The keys there are: {', '.join(known)}.")
    if error["type"] == "missing":
        advice = 'To give only what differs, begin with extends = "open".'
        if table is Venue:
            advice = "A venue needs taker_fee, maker_fee and slippage, unless the rulebook that is extended has it."
        return Wrong(f"{key} is missing. {advice}")
    # As it was written: the error has a number only after its conversion to text.
    value = error["input"] if name == "[key]" else reduce(getitem, error["loc"], values)
    if error["type"] == "model_type":
        return _wrong(key, value, f"a table, such as [{key}]")
    if key == "venues":
        return Wrong("venues must hold at least one table, such as [venues.bybit].")
    if name == "[key]":
        return Wrong(f"{shown(value)} is not a venue.{nearest(value, VENUES)} The venues are: {', '.join(VENUES)}.")
    if isinstance(error["loc"][-1], int):
        return _wrong(f"an item of {key}", value, SYMBOL.allowed)
    return _not_allowed(key, value, RULES[name])


def _not_allowed(key: str, value: object, rule: Rule) -> Wrong:
    if rule.share_range is not None:
        (least, most), text = rule.share_range, str(value).strip()
        with suppress(ArithmeticError):
            share = (percent := Decimal(text.removesuffix("%"))) / 100
            if (text.endswith("%") or percent > most) and least <= share <= most and abs(percent.adjusted()) <= 20:
                advice = f" Shares are fractions: for {plain(percent)}%, write {plain(share)}."
                return _wrong(key, value, f"a number from {least} to {most}", advice)
    choices = get_args(rule.type) if get_origin(rule.type) is Literal else ()
    return _wrong(key, value, rule.allowed, nearest(value, choices))


def _home_of(name: str) -> str:
    """Says where a valid key belongs. Appending a line to a file often puts it in the wrong table."""
    if name == "extends" or name in Edition.__struct_fields__:
        return " It belongs at the top of the file, before any [table]."
    homes = (home for home, table in TABLES.items() if table is not Venue and name in table.__struct_fields__)
    return next((f" It belongs under [{home}]." for home in homes), "")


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
    # A cycle's price must not last overnight, when shares can split.
    if rules.fills.price == "cycle" and DAY_MS // 2 < rules.cycle_ms < DAY_MS:
        raise _wrong("cycle_ms", rules.cycle_ms, f"at most half a day, {DAY_MS // 2}, or a whole one, {DAY_MS}")
