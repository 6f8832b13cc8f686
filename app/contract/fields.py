"""Input field types, lenient about how models and people write values. An ambiguous value is refused."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any

from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic_core import core_schema

from app.engine.times import SECOND_MS, to_ms

_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,4})?")
# NUL cannot be stored on PostgreSQL, nor a lone surrogate anywhere. The rest would garble a terminal or a log.
_UNSTORABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")
_QUOTED_LIST = re.compile(r"\[(.*)\]", re.DOTALL)
_LONGEST_LIST = 100
_LONGEST_NUMBER = 60
_LARGEST_EXPONENT = 14
_SMALLEST_EXPONENT = -30
_EPOCH_TIME = re.compile(r"(?P<seconds>[0-9]{9,10}(\.[0-9]{1,9})?)|[0-9]{12,13}|0")
# A query string turns an offset's plus sign into a space.
_LOST_PLUS = re.compile(r"(?<=:\d\d) (?=\d\d:?\d\d$)|(?<=\.\d{3}) |(?<=\.\d{6}) ")
_LAST_MS = 10**13
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class Reader:
    """A field annotation that parses the value and gives its schema. Schemas stay flat, for strict clients."""

    def __init__(self, **schema: object) -> None:
        self.schema = schema

    def read(self, value: object) -> object:
        return value

    def __get_pydantic_core_schema__(self, source: object, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(self.read)

    def __get_pydantic_json_schema__(self, schema: object, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return dict(self.schema)


class Number(Reader):
    """A decimal that is not negative. With `zero_is_absent`, a model that fills in every field can write 0 for none."""

    def __init__(self, *, zero_is_absent: bool = False, most: int | None = None) -> None:
        super().__init__(type="number", minimum=0, **({} if most is None else {"maximum": most}))
        self._zero_is_absent = zero_is_absent
        self._most = most

    def read(self, value: object) -> Decimal | None:
        number = read_number(value)
        if number < 0:
            raise ValueError(f"must not be negative, and {shown(value)} is")
        if self._most is not None and number > self._most:
            raise ValueError(f"must be at most {self._most}, and {shown(value)} is more")
        return None if self._zero_is_absent and not number else number


class Numbers(Reader):
    """A list of decimals above zero. One alone is a list too, and so is a list that a model has put in quotes."""

    def __init__(self) -> None:
        super().__init__(type="array", items={"type": "number"})

    def read(self, value: object) -> tuple[Decimal, ...]:
        if isinstance(value, str) and (quoted := _QUOTED_LIST.fullmatch(value.strip())):
            value = [item.strip().strip("\"'") for item in quoted[1].split(",")] if quoted[1].strip() else []
        items = value if isinstance(value, list | tuple) else [value]
        if len(items) > _LONGEST_LIST:
            raise ValueError(f"has {len(items)} items, which is far too many")
        try:
            numbers = tuple(map(read_number, items))
        except ValueError as error:
            raise ValueError(f"is a list such as [1, 2], and an item {error}") from None
        if any(number <= 0 for number in numbers):
            raise ValueError("must hold only numbers above zero")
        return numbers


class Whole(Reader):
    """A whole number. With `clamp`, a value above `most` becomes `most`."""

    def __init__(self, least: int, most: int, *, clamp: bool = False) -> None:
        super().__init__(type="integer", minimum=least, **({} if clamp else {"maximum": most}))
        self._least, self._most, self._clamp = least, most, clamp

    def read(self, value: object) -> int:
        number = read_number(value)
        if number != int(number) or number < self._least or (number > self._most and not self._clamp):
            raise ValueError(f"must be a whole number from {self._least} to {self._most}, not {shown(value)}")
        return min(int(number), self._most)


class Flag(Reader):
    def __init__(self) -> None:
        super().__init__(type="boolean")

    def read(self, value: object) -> bool:
        flag = _FLAGS.get(str(value).strip().lower()) if isinstance(value, str | int) else None
        if flag is None:
            raise ValueError(f"must be true or false, not {shown(value)}")
        return flag


class Text(Reader):
    def __init__(self, most: int) -> None:
        super().__init__(type="string", maxLength=most)
        self._most = most

    def read(self, value: object) -> str:
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise ValueError(f"must be text, not {shown(value)}")
        text = str(value).strip()
        if len(text) > self._most:
            raise ValueError(f"has {len(text)} characters, and may have {self._most}")
        if found := _UNSTORABLE.search(text):
            raise ValueError(f"holds the character U+{ord(found[0]):04X}, which is not text")
        return text


class Time(Reader):
    """Read as epoch milliseconds. A date is its midnight, and a time without an offset is UTC."""

    def __init__(self) -> None:
        super().__init__(type="string")

    def read(self, value: object) -> int:
        text = str(value).strip().upper() if isinstance(value, str | int | float) else ""
        if found := _EPOCH_TIME.fullmatch(text):
            return int(Decimal(text) * (SECOND_MS if found["seconds"] else 1))
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(_LOST_PLUS.sub("+", text))
            if 0 <= (at_ms := to_ms(moment.replace(tzinfo=moment.tzinfo or UTC))) < _LAST_MS:
                return at_ms
        raise ValueError(f"must be a time from 1970 on, such as 2025-06-01 or 2025-06-01T12:00:00Z, not {shown(value)}")


class Choice(Reader):
    def __init__(self, *choices: str, synonyms: Mapping[str, str] | None = None) -> None:
        super().__init__(type="string", enum=list(choices))
        self._choices = choices
        self._meanings = {**{choice.lower(): choice for choice in choices}, **(synonyms or {})}

    def read(self, value: object) -> str:
        meaning = self._meanings.get(str(value).strip().lower()) if isinstance(value, str | int) else None
        if meaning is None:
            raise ValueError(f"must be one of {', '.join(self._choices)}, not {shown(value)}")
        return meaning


def read_number(value: object) -> Decimal:
    text = str(value).strip() if isinstance(value, str | int | float) and not isinstance(value, bool) else ""
    if len(text) > _LONGEST_NUMBER or not _NUMBER.fullmatch(text):
        if "," in text:
            raise ValueError(
                f"is ambiguous: the comma in {shown(value)} could mark thousands or decimals. "
                "Write it with a decimal point and no separators"
            )
        raise ValueError(f"must be a finite number such as 0.01, not {shown(value)}")
    number = Decimal(text)
    if not number:
        return Decimal(0)
    if not _SMALLEST_EXPONENT <= number.adjusted() <= _LARGEST_EXPONENT:
        raise ValueError(f"is out of all range: {shown(value)}")
    return number


def shown(value: object) -> str:
    """Quotes an untrusted value for a message: short, and safe to encode."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dict | list):
        return "a list" if isinstance(value, list) else "an object"
    text = _UNSTORABLE.sub("?", str(value))
    return f"'{text[:40]}…'" if len(text) > 40 else f"'{text}'"


Amount = Annotated[Decimal | None, Number(zero_is_absent=True)]
Switch = Annotated[bool, Flag()]
Word = Annotated[str, Text(64)]
OptionalWord = Annotated[str | None, Text(64)]
OptionalTime = Annotated[int | None, Time()]
