"""The data that all agents share in one cycle. Each item is fetched from the league once."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from decimal import Decimal
from typing import Any, TypeVar, cast

from agents_house.strategies.actions import cycle_prices
from app.concurrency import end
from app.contract.markets import MOST_CANDLES, CandleList, MarketList, MarketView
from app.contract.snapshot import Detail, SnapshotView
from app.engine.prices import market_key, split_market
from app.engine.rulebook import RulesInForce
from app.engine.times import from_rfc3339
from skill_league import AsyncClient

_T = TypeVar("_T")


class Cycle:
    """`is_late` means that the runner came in near the cycle's end, too late to start slow work."""

    def __init__(
        self, league: AsyncClient, rules: RulesInForce, snapshot: SnapshotView, *, is_late: bool = False
    ) -> None:
        self.rules = rules
        self.snapshot = snapshot
        self.is_late = is_late
        self.at_ms = from_rfc3339(snapshot.at)
        self._league = league
        self._shared: dict[Hashable, asyncio.Task[Any]] = {}

    def once(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, _T]]) -> Awaitable[_T]:
        """The first caller starts the work, and all get its result. Cancelling a caller does not cancel it."""
        if key not in self._shared:
            self._shared[key] = asyncio.create_task(work())
        return cast("Awaitable[_T]", asyncio.shield(self._shared[key]))

    async def close(self) -> None:
        await end(*self._shared.values())

    async def listing(self) -> MarketList:
        """The market list, with the quotes as of the first call."""
        return await self.once("markets", self._league.markets)

    async def markets(self) -> dict[str, MarketView]:
        """By key, each venue's busiest first."""
        return {market_key(each.venue, each.symbol): each for each in (await self.listing()).markets}

    async def prices(self) -> dict[str, Decimal]:
        """The mid of each tradable market, or the snapshot's price if the league fills at that."""
        markets = await self.markets()
        if self.rules.fills.price == "cycle":
            fixed = cycle_prices(self.snapshot)
            return {key: fixed[key] for key in markets if key in fixed}
        return {
            key: (each.bid + each.ask) / 2 for key, each in markets.items() if each.bid and each.ask and not each.stale
        }

    async def candles(self, market: str, interval: str) -> CandleList:
        venue, symbol = split_market(market)
        return await self.once((market, interval), lambda: self._league.candles(symbol, interval, MOST_CANDLES, venue))

    async def detail(self, market: str) -> Detail | None:
        view = await self.once(market, lambda: self._league.snapshot(market, id=self.snapshot.id))
        return view.details[0] if view.details else None
