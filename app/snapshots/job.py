"""Builds each cycle's snapshot and stores it."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable

from app.concurrency import together, wait_at_most
from app.engine.times import MINUTE_MS, SECOND_MS, floor_ms
from app.market.snapshot import SnapshotBuilder
from app.runtime.league import League
from app.snapshots.bar_fetcher import SLOW_VENUES, BarFetcher
from app.store.queries.contest import latest_cycle
from app.store.queries.snapshot_bars import latest_bases
from app.store.queries.snapshots import StoredSnapshot, save_snapshot, snapshot_of_cycle, snapshot_rows
from app.venues.spy import SpyBars

KEPT_SNAPSHOTS = 20

# A venue needs a moment to finish a bar.
_SETTLE_MS = SECOND_MS
# Fetching bars may take this share of a cycle, within these bounds, so a longer cycle allows more.
_GATHER_S = (4, 90)
_GATHER_SHARE = 1 / 240
_LISTING_S = 2
# A venue with a tight rate limit is read bit by bit during this long before a snapshot, not all at once.
_LEAD_MS = 10 * MINUTE_MS
_BARS_WAIT_MS = 12 * SECOND_MS
_LOOK_S = 0.1


async def with_pauses(markets: Iterable[str]) -> AsyncIterator[str]:
    """Yields the markets, and after each one leaves the event loop idle for as long as it took."""
    for market in markets:
        started_s = time.thread_time()
        yield market
        await asyncio.sleep(min(time.thread_time() - started_s, 0.02))


async def build_snapshots(league: League) -> None:
    read_ahead = SLOW_VENUES if league.prices.kind == "live" else frozenset()
    fetcher = BarFetcher(league.market_data.candles, read_ahead)
    spy = SpyBars(league.settings, league.clock, league.prices.label, is_live=league.prices.kind == "live")
    period_ms = league.rules.cycle_ms
    settle_ms = min(_SETTLE_MS, period_ms // 10)
    await _wait_for_listings(league)
    done_ms = None
    while not league.rules.dates.is_over(league.clock.now_ms()):
        now_ms = league.clock.now_ms() - settle_ms
        cycle_ms = floor_ms(now_ms, period_ms)
        left_ms = cycle_ms + period_ms - now_ms
        if cycle_ms != done_ms:
            stored = await league.database.read(snapshot_of_cycle, cycle_ms)
            if stored is not None or await _build(league, fetcher, spy, cycle_ms, now_ms):
                done_ms = cycle_ms
                continue
        elif left_ms <= _LEAD_MS:
            fetcher.follow(league.market_data.instruments())
            await wait_at_most(left_ms / SECOND_MS, fetcher.top_up(now_ms, ahead=True))
        left_ms = cycle_ms + period_ms + settle_ms - league.clock.now_ms()
        await asyncio.sleep(min(max(left_ms, 1), SECOND_MS) / SECOND_MS)


async def _wait_for_listings(league: League) -> None:
    """Waits briefly for every venue's listing. A slower venue appears in a later cycle's snapshot."""
    for _ in range(round(_LISTING_S / _LOOK_S)):
        if {each.venue for each in league.market_data.instruments().values()} >= set(league.venues):
            return
        await asyncio.sleep(_LOOK_S)


async def _build(league: League, fetcher: BarFetcher, spy: SpyBars, cycle_ms: int, now_ms: int) -> bool:
    """False if there is nothing yet to make a snapshot of."""
    if not (markets := list(league.market_data.instruments())):
        return False
    rules, cycle = league.rules, None
    if rules.fills.price == "cycle":
        # From the store, so that what is shown is what any engine will fill at, even after a takeover.
        cycle = await league.database.read(latest_cycle)
        if cycle is None or cycle.start_ms != cycle_ms:
            return False
    fetcher.follow(markets)
    gather_s = min(max(rules.cycle_ms * _GATHER_SHARE / SECOND_MS, _GATHER_S[0]), _GATHER_S[1])
    await wait_at_most(gather_s, together(fetcher.top_up(now_ms), spy.top_up(now_ms)))
    has_bars = any(bars for market in markets for bars in fetcher.bars(market).values())
    # After a second try for the bars, publish the cycle's prices without them.
    if not has_bars and (cycle is None or now_ms < cycle.fixed_ms + min(_BARS_WAIT_MS, rules.cycle_ms // 10)):
        return False
    # After a start in the middle of a cycle, the snapshot is as of the current minute.
    at_ms = max(cycle_ms, floor_ms(now_ms, MINUTE_MS))
    builder, packed = SnapshotBuilder(at_ms), {}
    async for market in with_pauses(markets):
        packed[market] = builder.add(market, fetcher.bars(market), fetcher.trouble(market, at_ms))
    if cycle is not None:
        prices = {market: price for market, price in cycle.snapshot_prices().items() if not rules.is_context(market)}
        builder.show_cycle_prices(prices, cycle.fixed_ms)
    snapshot = builder.finish(league.prices.label, spy.bars, spy.why_none)
    # Only a contest keeps every snapshot, so only there will a base still be found.
    bases = await league.database.read(latest_bases, cycle_ms, rules.cycle_ms) if rules.is_contest else {}
    rows = await asyncio.to_thread(snapshot_rows, StoredSnapshot(cycle_ms, snapshot), packed, bases)
    await league.database.write(save_snapshot, rows, None if rules.is_contest else KEPT_SNAPSHOTS)
    return True
