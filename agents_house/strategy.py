"""What a strategy is. The same code decides in a backtest and in a league."""

from decimal import Decimal
from typing import Protocol, runtime_checkable

from msgspec import Struct

from agents_house.actions import Action, Held
from app.signals.columns import Columns


class Situation(Struct, frozen=True):
    """One market just after a bar has closed. `bars` are the latest closed ones, and `price` is the last close."""

    market: str
    bars: Columns
    price: Decimal
    held: Held | None


@runtime_checkable
class Strategy(Protocol):
    """It is asked about each market whenever a bar of its `interval`, such as `1h`, closes, and sees `lookback` bars.

    It should keep nothing between calls: then a restart changes nothing, and a backtest is true to a live run.
    """

    @property
    def name(self) -> str: ...

    @property
    def interval(self) -> str: ...

    @property
    def lookback(self) -> int: ...

    def decide(self, situation: Situation) -> Action | None: ...
