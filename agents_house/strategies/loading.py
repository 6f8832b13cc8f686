"""Finding the strategy that a command or a roster names."""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from agents_house.strategies.import_path import import_from, users_files
from agents_house.strategies.reference import strategy_named
from agents_house.strategies.strategy import Strategy
from app.contract.markets import MOST_CANDLES
from app.engine.times import INTERVALS_MS
from app.settings import SetupError


def load_strategy(written: str, parameters: Mapping[str, object] | None = None) -> Strategy:
    """`parameters` tune a reference strategy, or are the keyword arguments of one's own class.

    An error in the user's own code is not caught: its traceback is the best help there is.
    """
    place, colon, name = written.rpartition(":")
    if not colon:
        try:
            return strategy_named(written, parameters)
        except ValueError as error:
            raise SetupError(f"{error} For your own, write file.py:name or module:name.") from None
    found = getattr(_from_file(Path(place)) if place.endswith(".py") else _from_module(place), name, None)
    if found is None:
        raise SetupError(f"{place} has nothing called {name!r}.")
    strategy = _made(found, name, parameters or {})
    if not isinstance(strategy, Strategy):
        raise SetupError(f"{written} is not a strategy. It needs name, interval, lookback and decide(situation).")
    if strategy.interval not in INTERVALS_MS:
        raise SetupError(f"The interval of {written} is {strategy.interval!r}. Use one of {', '.join(INTERVALS_MS)}.")
    if type(strategy.lookback) is not int or not 1 <= strategy.lookback <= MOST_CANDLES:
        raise SetupError(
            f"The lookback of {written} is {strategy.lookback!r}. It must be a whole number from 1 to {MOST_CANDLES}, "
            "the most bars that a league sends."
        )
    return strategy


def source_of(written: str, parameters: Mapping[str, object] | None = None) -> bytes:
    """The code of a strategy: the file that is named, that of its class, and those that it imports from beside it."""
    strategy, place, files = load_strategy(written, parameters), written.rpartition(":")[0], set()
    if place:
        files |= {*users_files().values(), *([Path(place)] if place.endswith(".py") else [])}
    with suppress(TypeError, OSError):
        files.add(Path(inspect.getfile(type(strategy))))
    return b"".join(each.read_bytes() for each in sorted({each.resolve() for each in files}) if each.is_file())


def _made(found: object, name: str, parameters: Mapping[str, object]) -> object:
    if not isinstance(found, type):
        if parameters:
            raise SetupError(f"{name} is not a class, so it takes no parameters.")
        return found
    try:
        inspect.signature(found).bind(**parameters)
    except TypeError as error:
        raise SetupError(f"The parameters do not fit {name}: {error}.") from None
    except ValueError:
        pass  # A class that is built into Python has no signature.
    return found(**parameters)


def _from_file(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"strategy_file_{path.stem}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise SetupError(f"There is no file {path}.")
    import_from(path.resolve().parent)
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _from_module(name: str) -> ModuleType:
    missing = SetupError(f"There is no module {name!r}, here or installed. For a file, write file.py:name.")
    if not all(part.isidentifier() for part in name.split(".")):
        raise missing
    import_from(Path.cwd())
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            raise missing from None
        raise
