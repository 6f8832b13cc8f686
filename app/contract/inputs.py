"""Reading a request's fields into an operation's input model."""

import difflib
import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Annotated, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from app.contract.fields import Text, Whole, shown
from app.engine.refusal import Refusal
from app.engine.refusal import invalid as invalid

_SEPARATORS = re.compile(r"[\s_-]")

DEFAULT_PAGE = 50
LARGEST_PAGE = 500


class Input(BaseModel):
    """Every field's annotation carries a `Reader`. Optional fields have a default, and never see null or ""."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    aliases: ClassVar[Mapping[str, str]] = {}


class Paged(Input):
    limit: Annotated[
        int, Whole(1, LARGEST_PAGE, clamp=True), Field(description=f"How many to return, at most {LARGEST_PAGE}.")
    ] = DEFAULT_PAGE
    cursor: Annotated[str | None, Text(64), Field(description="The `next` of the previous page.")] = None

    def position(self) -> int | None:
        """The cursor of a list that is ordered by one whole number."""
        if self.cursor is None:
            return None
        if not (self.cursor.isascii() and self.cursor.isdigit() and len(self.cursor) <= 15):
            raise invalid("cursor", f"{shown(self.cursor)} is not a cursor of this list.", "Pass `next` as it came.")
        return int(self.cursor)


_Input = TypeVar("_Input", bound=Input)


def read_input(model: type[_Input], given: Iterable[tuple[str, object]]) -> _Input:
    """`given` may name a field more than once, by any spelling, as long as the values agree."""
    spellings = _spellings(model)
    values: dict[str, object] = {}
    for written, value in given:
        name = spellings.get(written) or spellings.get(_folded(written))
        if name is None:
            raise _unknown_field(model, written)
        if value is None or (isinstance(value, str) and not value.strip()):
            continue
        if name in values and _differ(model, name, values[name], value):
            raise invalid(
                name,
                f"{name} is given twice, as {shown(values[name])} and as {shown(value)}.",
                f"Give {name} once.",
            )
        values[name] = value
    try:
        return model.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        cause = "is missing" if fault["type"] == "missing" else fault["msg"].removeprefix("Value error, ")
        raise invalid(name, f"{name} {cause}.", model.model_fields[name].description) from None


def _differ(model: type[Input], name: str, first: object, second: object) -> bool:
    read = model.model_fields[name].metadata[0].read
    try:
        return bool(read(first) != read(second))
    except ValueError:
        return True


@cache
def _spellings(model: type[Input]) -> dict[str, str]:
    names = {name: name for name in model.model_fields}
    names |= {alias: name for alias, name in model.aliases.items() if name in names and alias not in names}
    return names | {_folded(written): name for written, name in names.items()}


def _folded(name: str) -> str:
    return _SEPARATORS.sub("", name).lower()


def _unknown_field(model: type[Input], written: str) -> Refusal:
    spellings = _spellings(model)
    nearest = difflib.get_close_matches(written[:40].lower(), spellings, n=1, cutoff=0.6)
    fields = f"The fields are: {', '.join(model.model_fields)}." if model.model_fields else "This takes no fields."
    guess = f" Did you mean {spellings[nearest[0]]}?" if nearest else ""
    return invalid(shown(written)[1:-1], f"There is no field {shown(written)}.{guess}", f"{guess} {fields}".strip())
