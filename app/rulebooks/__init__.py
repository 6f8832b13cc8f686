"""The rulebooks that ship with the league, and the reading of an operator's own."""

import tomllib
from decimal import Decimal
from pathlib import Path
from typing import Any

from app.engine.rulebook import Rulebook
from app.files import decoded
from app.rulebooks.checking import Wrong, checked, nearest, shown

_SHIPPED = Path(__file__).parent
_LARGEST_BYTES = 1 << 20

_Table = dict[str, Any]


class RulebookError(ValueError):
    pass


def shipped_rulebooks() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.toml"))


def load_rulebook(name_or_file: str = "open") -> Rulebook:
    shipped = shipped_rulebooks()
    path = _SHIPPED / f"{name_or_file}.toml" if name_or_file in shipped else Path(name_or_file)
    try:
        values = _read(path)
        return checked(_extended(values) if "extends" in values else values)
    except OSError as error:
        raise RulebookError(
            f"Cannot read the rulebook {name_or_file!r}: {error.strerror}. Give a file or one of: {', '.join(shipped)}."
        ) from error
    except Wrong as error:
        raise RulebookError(f"The rulebook {path} is wrong: {error}") from None


def _read(path: Path) -> _Table:
    with path.open("rb") as file:
        data = file.read(_LARGEST_BYTES + 1)
    if len(data) > _LARGEST_BYTES:
        raise Wrong("it is over a megabyte, and so not a rulebook.")
    try:
        text = decoded(data)
    except UnicodeError:
        raise Wrong("it is not in UTF-8. Save it with that encoding.") from None
    try:
        return tomllib.loads(text, parse_float=Decimal)
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise Wrong(
            f"it is not valid TOML: {error}. Text goes in straight quotes, and numbers have no commas."
        ) from None


def _extended(own: _Table) -> _Table:
    base, shipped = own.pop("extends"), shipped_rulebooks()
    if base not in shipped:
        raise Wrong(f"extends is {shown(base)}, and must be one of: {', '.join(shipped)}.{nearest(base, shipped)}")
    if "name" not in own:
        raise Wrong(f'name is missing. Trades record it, so a change to {base} needs its own, such as name = "my-cup".')
    # The site shows the description, which a change of figures could make untrue.
    values = _read(_SHIPPED / f"{base}.toml") | {"version": 1, "description": ""}
    if isinstance(dates := own.get("dates"), dict) and "end" in dates:
        values.pop("dates", None)
    return _merged(values, own)


def _merged(base: _Table, own: _Table) -> _Table:
    """Merges tables and replaces all else. `false` removes the base's value, unless that is a boolean."""
    merged = dict(base)
    for key, value in own.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = _merged(base[key], value)
        elif value is False and not isinstance(base.get(key, False), bool):
            del merged[key]
        else:
            merged[key] = value
    return merged
