"""The rulebooks that ship with the league, and the reading of an operator's own."""

import tomllib
from decimal import Decimal
from pathlib import Path

import msgspec

from app.engine.rulebook import Rulebook

_SHIPPED = Path(__file__).parent


class RulebookError(ValueError):
    pass


def shipped_rulebooks() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.toml"))


def load_rulebook(name_or_file: str = "open") -> Rulebook:
    shipped = shipped_rulebooks()
    path = _SHIPPED / f"{name_or_file}.toml" if name_or_file in shipped else Path(name_or_file)
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"), parse_float=Decimal)
        return msgspec.convert(values, Rulebook)
    except OSError as error:
        raise RulebookError(
            f"Cannot read the rulebook {name_or_file!r}: {error.strerror}. Give a file or one of: {', '.join(shipped)}."
        ) from error
    except ValueError as error:
        raise RulebookError(f"The rulebook {path} is wrong: {error}") from error
