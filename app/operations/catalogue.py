"""Every operation and every piece of background work that a module of this package defines."""

import importlib
import pkgutil
from functools import cache
from typing import TypeVar

from app import operations
from app.operations.background import Background
from app.operations.operation import Operation

_Named = TypeVar("_Named", Operation, Background)


@cache
def all_operations() -> tuple[Operation, ...]:
    return _defined(Operation)


@cache
def all_background_work() -> tuple[Background, ...]:
    return _defined(Background)


def _defined(kind: type[_Named]) -> tuple[_Named, ...]:
    found: dict[str, _Named] = {}
    for module in pkgutil.iter_modules(operations.__path__, f"{operations.__name__}."):
        for value in vars(importlib.import_module(module.name)).values():
            if isinstance(value, kind) and found.setdefault(value.name, value) is not value:
                raise TypeError(f"Two things are called {value.name}.")
    return tuple(found.values())
