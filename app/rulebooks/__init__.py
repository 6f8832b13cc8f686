"""The rulebooks that ship with the league, and the reading of an operator's own."""

import tomllib
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any

from app.engine.rulebook import Edition, Rulebook
from app.files import decoded
from app.rulebooks.checking import Wrong, checked, nearest, shown

_SHIPPED = Path(__file__).parent
_LARGEST_BYTES = 1 << 20

_Table = dict[str, Any]


class RulebookError(ValueError):
    pass


def shipped_rulebooks() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.toml"))


@cache
def shipped_editions() -> dict[str, Path]:
    """Their files by names such as `open/1`, newest first."""
    files = {path: _read(path) for path in sorted(_SHIPPED.rglob("*.toml"))}
    newest_first = sorted(files, key=lambda path: -files[path]["version"])
    return {f"{files[path]['name']}/{files[path]['version']}": path for path in newest_first}


def load_rulebook(name_or_file: str = "open", running: Edition | None = None) -> Rulebook:
    """A name with no version, here or in a file's `extends`, means the newest edition.

    For a league that is `running`, it means the edition closest to its rules, so that an upgrade never changes them.
    """
    path = _shipped_file(name_or_file, running) or Path(name_or_file)
    try:
        values = _read(path)
        return checked(_extended(values, running) if "extends" in values else values)
    except OSError as error:
        raise RulebookError(
            f"Cannot read the rulebook {name_or_file!r}: {error.strerror}. Give a file or one of: {_choices()}."
        ) from error
    except Wrong as error:
        raise RulebookError(f"The rulebook {path} is wrong: {error}") from None


def _shipped_file(name: str, running: Edition | None) -> Path | None:
    files = [path for edition, path in shipped_editions().items() if name in (edition, edition.partition("/")[0])]
    if running is None or len(files) < 2:
        return next(iter(files), None)
    return min(files, key=lambda path: len(checked(_read(path)).differences_from(running)))


def _choices() -> str:
    return f"{', '.join(shipped_rulebooks())}, or an edition such as open/1"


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


def _extended(own: _Table, running: Edition | None) -> _Table:
    base = own.pop("extends")
    if (path := _shipped_file(base, running)) is None:
        raise Wrong(f"extends is {shown(base)}, and must be one of: {_choices()}.{nearest(base, shipped_rulebooks())}")
    if "name" not in own:
        raise Wrong(f'name is missing. Trades record it, so a change to {base} needs its own, such as name = "my-cup".')
    # The site shows the description, which a change of figures could make untrue.
    values = _read(path) | {"version": 1, "description": ""}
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
