"""Copying the fields that a view and a stored value have in common."""

from functools import cache
from typing import Any

from msgspec import Struct


def same_fields(view: type[Struct], source: Struct, *, but: tuple[str, ...] = ()) -> dict[str, Any]:
    """The source's values for the view's fields of the same name. Naming each is quicker, so the order path does."""
    return {name: getattr(source, name) for name in _same_names(view, source.__struct_fields__, but)}


@cache
def _same_names(view: type[Struct], names: tuple[str, ...], but: tuple[str, ...]) -> list[str]:
    return [name for name in names if name in view.__struct_fields__ and name not in but]
