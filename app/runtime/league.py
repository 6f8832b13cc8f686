"""The settings, store and services of one running league, as operations and jobs use them."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, cast

from app.clock import Clock
from app.engine.rulebook import Rulebook
from app.runtime.command_gateway import CommandGateway, MarketData
from app.settings import Settings
from app.store.db.database import Database
from app.store.identity import Prices
from app.store.queries.marks import Basket

ScoreNight = Callable[[Database, Rulebook, int], Awaitable[None]]

_T = TypeVar("_T")


@dataclass(frozen=True)
class League:
    settings: Settings
    secret: bytes = field(repr=False)
    rules: Rulebook
    prices: Prices
    clock: Clock
    database: Database
    # The venues that are switched on, in the rulebook's order.
    venues: tuple[str, ...]
    gateway: CommandGateway
    market_data: MarketData
    score_night: ScoreNight
    # Buy and hold as it stands, where that is not BTC and ETH: in a practice run.
    basket: Callable[[], Basket] | None = None
    data_dir: Path = field(default_factory=Path, kw_only=True)
    # Set as shutdown begins, so that long polls and sockets end instead of holding it up.
    closing: asyncio.Event = field(default_factory=asyncio.Event)
    # Singletons register their clean-up here.
    resources: AsyncExitStack = field(default_factory=AsyncExitStack, repr=False)
    _singletons: dict[object, Any] = field(default_factory=dict, repr=False)

    @property
    def walk_ins_per_day(self) -> int:
        """The operator's setting, or else the rulebook's figure."""
        allowed = self.settings.walk_ins_per_day
        return self.rules.admission.walk_ins_per_day if allowed is None else allowed

    def singleton(self, make: "Callable[[League], _T]") -> _T:
        """This league's one instance of a cache, limiter or the like, made on first use."""
        if make not in self._singletons:
            self._singletons[make] = make(self)
        return cast(_T, self._singletons[make])

    def provide(self, make: "Callable[[League], object]", instance: object) -> None:
        """Sets what `singleton(make)` gives, for a league that has another kind of it."""
        self._singletons[make] = instance
