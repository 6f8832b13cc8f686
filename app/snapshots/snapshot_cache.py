"""One process's cache of the stored snapshots."""

import asyncio

from cachetools import FIFOCache
from msgspec.structs import replace

from app.contract.fields import shown
from app.contract.snapshot import Detail, Snapshot
from app.engine.calendar import season_over
from app.engine.prices import market_key
from app.engine.refusal import Code, Refusal
from app.engine.times import HOUR_MS, INTERVALS_MS, floor_ms, from_rfc3339
from app.market.packed_bars import merged, unpack_bars
from app.market.snapshot import SnapshotBuilder, detail_of
from app.runtime.league import League
from app.snapshots.job import with_pauses
from app.store.queries.snapshots import StoredSnapshot, packed_bars, snapshot_by_id, snapshot_of_cycle

_WAIT_S = 9
_LOOK_S = 0.1
_MOST_DETAILS = 32
_MOST_VARIANTS = 16


class SnapshotCache:
    def __init__(self, league: League) -> None:
        self._league = league
        self._latest: StoredSnapshot | None = None
        self._looking = asyncio.Lock()
        self._deriving = asyncio.Lock()
        self._details: FIFOCache[tuple[str, str], Detail] = FIFOCache(_MOST_DETAILS)
        self._variants: FIFOCache[tuple[str, str], Snapshot] = FIFOCache(_MOST_VARIANTS)

    async def current(self) -> StoredSnapshot:
        """This cycle's snapshot. Waits while it is being built, and never returns an earlier one."""
        if (end_ms := self._league.rules.dates.end_ms) is not None and self._league.clock.now_ms() >= end_ms:
            raise season_over(end_ms)
        if (stored := self._at_hand()) is not None:
            return stored
        try:
            async with asyncio.timeout(_WAIT_S), self._looking:
                while (stored := self._at_hand()) is None:
                    if found := await self._league.database.read(snapshot_of_cycle, self._cycle_ms()):
                        self._latest = found
                    else:
                        await asyncio.sleep(_LOOK_S)
                return stored
        except TimeoutError:
            raise Refusal(
                Code.UNAVAILABLE,
                "This cycle's snapshot has not been built yet: it needs prices and bars from at least one venue.",
                hint="GET /api/markets shows the state of each venue.",
                retry_after_s=5,
            ) from None

    async def by_id(self, snapshot_id: str, field: str = "id", *, for_command: bool = False) -> StoredSnapshot:
        if self._latest is not None and self._latest.snapshot.id == snapshot_id:
            return self._latest
        readers = self._league.database.order_path if for_command else self._league.database
        if (stored := await readers.read(snapshot_by_id, snapshot_id)) is None:
            raise not_kept(snapshot_id, field)
        return stored

    async def detail(self, stored: StoredSnapshot, market: str) -> Detail:
        key = stored.snapshot.id, market
        if (detail := self._details.get(key)) is None:
            detail = self._details[key] = detail_of(market, await self._packed(stored, market))
        return detail

    async def at_interval(self, stored: StoredSnapshot, interval: str) -> Snapshot:
        """The snapshot with signals on another interval, made from its own bars so that everyone gets the same."""
        key = stored.snapshot.id, interval
        if interval == stored.snapshot.interval:
            return stored.snapshot
        if key not in self._variants:
            async with self._deriving:
                if key not in self._variants:
                    self._variants[key] = await self._derive(stored, interval)
        return self._variants[key]

    async def _derive(self, stored: StoredSnapshot, interval: str) -> Snapshot:
        snapshot, interval_ms = stored.snapshot, INTERVALS_MS[interval]
        builder = SnapshotBuilder(from_rfc3339(snapshot.at), interval, snapshot.periods)
        async for market in with_pauses(market_key(card.venue, card.symbol) for card in snapshot.scorecards):
            bars = unpack_bars(market, await self._packed(stored, market))
            builder.add(market, bars | {interval: merged(bars["1m" if interval_ms < HOUR_MS else "1h"], interval_ms)})
        derived = builder.finish(snapshot.prices)
        cards = tuple(
            replace(new, price=old.price, price_at=old.price_at, tradable=old.tradable)
            if old.tradable is not None
            else new
            for old, new in zip(snapshot.scorecards, derived.scorecards, strict=True)
        )
        return replace(snapshot, interval=interval, cross_market=derived.cross_market, scorecards=cards)

    async def _packed(self, stored: StoredSnapshot, market: str) -> bytes:
        if (packed := await self._league.database.read(packed_bars, stored.cycle_ms, market)) is None:
            raise not_kept(stored.snapshot.id)
        return packed

    def _cycle_ms(self) -> int:
        return floor_ms(self._league.clock.now_ms(), self._league.rules.cycle_ms)

    def _at_hand(self) -> StoredSnapshot | None:
        return self._latest if self._latest is not None and self._latest.cycle_ms >= self._cycle_ms() else None


def not_kept(snapshot_id: str, field: str = "id") -> Refusal:
    return Refusal(
        Code.NOT_FOUND,
        f"There is no snapshot {shown(snapshot_id)}, or it is no longer kept.",
        field=field,
        hint=f"Leave out {field} for this cycle's.",
    )
