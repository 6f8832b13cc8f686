"""A run's snapshots. They are built when they are asked for, and never stored: the same time gives the same one."""

from hashlib import sha256

from cachetools import FIFOCache
from msgspec.structs import replace

from app.contract.snapshot import HOURLY_BARS, MINUTE_BARS, Detail
from app.engine.prices import Bar
from app.engine.times import HOUR_MS, MINUTE_MS, floor_ms, from_rfc3339
from app.market.packed_bars import pack_bars
from app.market.series import Series
from app.market.snapshot import SIGNAL_BARS, SnapshotBuilder, detail_from
from app.practice.markets import RunMarkets
from app.practice.pacing import RunPacer
from app.runtime.league import League
from app.snapshots.snapshot_cache import SnapshotCache, not_kept
from app.store.queries.snapshots import StoredSnapshot

# An id begins with its snapshot's minute, in hexadecimal.
_TIME_DIGITS = 8
_NO_STOCKS = "A practice run has no prices of the stock market."


class RunSnapshots(SnapshotCache):
    def __init__(self, league: League, markets: RunMarkets, pacer: RunPacer) -> None:
        super().__init__(league)
        self._markets = markets
        self._pacer = pacer
        self._variants = FIFOCache(1)

    async def current(self) -> StoredSnapshot:
        return await self._at(self._markets.moment.now_ms)

    async def by_id(self, snapshot_id: str, field: str = "id", *, for_command: bool = False) -> StoredSnapshot:
        try:
            at_ms = int(snapshot_id[:_TIME_DIGITS], 16) * MINUTE_MS
        except ValueError:
            raise not_kept(snapshot_id, field) from None
        is_past = self._markets.episode.start_ms <= at_ms <= self._markets.moment.now_ms
        if not is_past or (stored := await self._at(at_ms)).snapshot.id != snapshot_id:
            raise not_kept(snapshot_id, field)
        return stored

    async def detail(self, stored: StoredSnapshot, market: str) -> Detail:
        """It is not kept: one takes as much memory as the rest of an idle run."""
        await self._pacer.turn()
        minutes, hours = await self._series(market, from_rfc3339(stored.snapshot.at), HOURLY_BARS)
        return detail_from(market, minutes.bars(), hours.bars())

    async def _at(self, at_ms: int) -> StoredSnapshot:
        if self._latest is not None and from_rfc3339(self._latest.snapshot.at) == at_ms:
            return self._latest
        builder = SnapshotBuilder(at_ms)
        for market in self._markets.instruments():
            await self._pacer.turn()
            minutes, hours = await self._series(market, at_ms)
            columns = hours.columns()
            digest = sha256(columns.close.tobytes() + minutes.columns().close.tobytes()).hexdigest()
            builder.add_columns(market, columns, _last_bar(hours), _last_bar(minutes), digest)
        snapshot = builder.finish(self._league.prices.label, no_spy_reason=_NO_STOCKS)
        snapshot = replace(snapshot, id=f"{at_ms // MINUTE_MS:0{_TIME_DIGITS}x}{snapshot.id[_TIME_DIGITS:]}")
        stored = self._latest = StoredSnapshot(floor_ms(at_ms, self._league.rules.cycle_ms), snapshot)
        return stored

    async def _packed(self, stored: StoredSnapshot, market: str) -> bytes:
        await self._pacer.turn()
        minutes, hours = await self._series(market, from_rfc3339(stored.snapshot.at))
        return pack_bars({"1m": minutes.bars(), "1h": hours.bars()})

    async def _series(self, market: str, at_ms: int, hours: int = SIGNAL_BARS) -> tuple[Series, Series]:
        first_hour_ms = floor_ms(at_ms, HOUR_MS) - hours * HOUR_MS
        minutes = await self._markets.series(market, at_ms - MINUTE_BARS * MINUTE_MS, at_ms)
        return minutes, await self._markets.series(market, first_hour_ms, at_ms, HOUR_MS)


def _last_bar(series: Series) -> list[Bar]:
    return [series.bar(-1)] if len(series) else []
