"""Funding, snapshots and readers together at Hyperliquid's limit, with 40 markets, on virtual time."""

import asyncio
import itertools
from contextlib import suppress
from decimal import Decimal

import pytest

from app.concurrency import end
from app.engine.times import HOUR_MS, INTERVALS_MS, MINUTE_MS
from app.market.candles import Candles
from app.snapshots.bar_fetcher import SLOW_VENUES, BarFetcher
from app.venues.common.priorities import OWED_BARS
from app.venues.source import RateLimited
from tests.support.virtual_venue import START_MS, VirtualVenue, elapsed_s, on_virtual_time, sleep_until


def candles_of(world):
    return Candles({world.source.venue: world.source}, world.clock)


async def gather_for_ever(world, fetcher):
    """As the snapshot job does, with a cycle of three minutes."""
    fetcher.follow(world.markets)
    while True:
        next_cycle_s = ((elapsed_s() - 0.5) // 180 + 1) * 180 + 1
        with suppress(TimeoutError):
            async with asyncio.timeout(4):
                await fetcher.top_up(world.clock.now_ms())
        with suppress(TimeoutError):
            async with asyncio.timeout(next_cycle_s - elapsed_s()):
                while True:
                    await fetcher.top_up(world.clock.now_ms(), ahead=True)
                    await asyncio.sleep(1)


@pytest.mark.parametrize("asks_from_s", [5, 100])
@on_virtual_time
async def test_a_greedy_reader_is_refused_and_another_is_not(asks_from_s):
    world = VirtualVenue("hyperliquid")
    candles, refusals = candles_of(world), []

    async def greedy():
        for market, interval in itertools.cycle(itertools.product(world.markets[12:], INTERVALS_MS)):
            next_s = elapsed_s() + 60 / 390
            try:
                await candles.closed(market, interval, 100, "greedy")
            except RateLimited as refusal:
                refusals.append(refusal)
            await sleep_until(next_s)

    fetcher = BarFetcher(candles.closed, SLOW_VENUES)
    others = [asyncio.create_task(greedy()), asyncio.create_task(gather_for_ever(world, fetcher))]
    for number, market in enumerate(world.markets[:12]):
        await sleep_until(asks_from_s + 4 * number)
        assert len(await candles.closed(market, "15m", 100, "modest")) == 100
    await end(*others)
    assert len(refusals) > 200
    assert all(refusal.is_over_share and 1 <= refusal.retry_after_s <= 61 for refusal in refusals)
    assert not world.meter.excesses


@pytest.mark.parametrize("held", [16, 40])
@on_virtual_time
async def test_the_turn_of_the_hour_has_room_for_funding_snapshots_and_readers(held):
    await sleep_until(3000)
    world, hour_ms = VirtualVenue("hyperliquid"), START_MS + HOUR_MS
    world.settle([hour_ms])
    world.source.streamed_price = lambda symbol, at_ms: Decimal(100)
    candles = candles_of(world)
    fetcher = BarFetcher(candles.closed, SLOW_VENUES)
    gathering = asyncio.create_task(gather_for_ever(world, fetcher))
    await sleep_until(3601)
    funding = asyncio.gather(
        *(world.source.settlements(symbol, hour_ms - 1, hour_ms, set()) for symbol in world.symbols[:held])
    )
    await sleep_until(3630)
    for market, interval in zip(world.markets[-5:], ("1m", "5m", "15m", "1h", "4h"), strict=True):
        assert len(await candles.closed(market, interval, 100, "reader")) == 100
    assert elapsed_s() < 3631
    assert [len(found) for found in await funding] == [1] * held
    assert elapsed_s() < 3663
    # Together they weigh 21 each for 56 or 80 requests, and have 885 a minute.
    await sleep_until(3600 + (80 if held == 16 else 130))
    assert {fetcher.bars(market)["1h"][-1].last_ms for market in world.markets} == {hour_ms - 1}
    await sleep_until(3600 + 361)
    assert min(fetcher.bars(market)["1m"][-1].last_ms for market in world.markets) >= hour_ms + 2 * MINUTE_MS - 1
    await end(gathering)
    assert not world.meter.excesses


@on_virtual_time
async def test_longer_bars_are_made_from_minutes_and_equal_the_venues():
    world = VirtualVenue("bybit")
    candles, market = candles_of(world), world.venue.markets["BTCUSDT"]
    for interval in INTERVALS_MS:
        await candles.closed("bybit:BTCUSDT", interval, 1, "reader")
    for second in range(0, 7200, 20):
        market.candles.touch(START_MS + second * 1000, Decimal(90_000 + second * 7919 % 1000), Decimal("0.5"))
    await sleep_until(7205)
    before = len(world.venue.requests)
    made = {name: await candles.closed("bybit:BTCUSDT", name, 500, "reader") for name in reversed(INTERVALS_MS)}
    assert len(world.venue.requests) == before + 1
    fresh = candles_of(world)
    assert made == {name: await fresh.closed("bybit:BTCUSDT", name, 500, "reader") for name in INTERVALS_MS}


@on_virtual_time
async def test_every_interval_of_80_markets_stays_in_the_cache():
    world = VirtualVenue("bybit", markets=80)
    world.venue.override = lambda _: (200, {"result": {"list": []}})
    world.latency_s = 0
    world.clock.now_ms = lambda: START_MS
    candles = candles_of(world)
    for _, market, interval in itertools.product(range(2), world.markets, INTERVALS_MS):
        await candles.closed(market, interval, 1)
    assert len(world.venue.requests) == 800


@pytest.mark.parametrize("owed_bars", [True, False])
@on_virtual_time
async def test_a_days_funding_of_26_markets_comes_in_the_second_minute(owed_bars):
    world, down_ms = VirtualVenue("hyperliquid"), START_MS - 24 * HOUR_MS
    world.settle(range(down_ms + HOUR_MS, START_MS + 1, HOUR_MS))

    async def catch_up(symbol):
        if owed_bars:
            await world.source.bars(symbol, "1m", down_ms, START_MS, priority=OWED_BARS)
        return await world.source.settlements(symbol, down_ms, START_MS, set())

    assert sum(map(len, await asyncio.gather(*map(catch_up, world.symbols[:26])))) == 624
    assert elapsed_s() < 63
    assert len(world.venue.requests) == 52
    assert not world.meter.excesses


@pytest.mark.parametrize("hours", [96, 4000])
@pytest.mark.parametrize("venue", ["bybit", "hyperliquid"])
@on_virtual_time
async def test_a_long_backlog_is_priced_at_each_hours_open(venue, hours):
    world = VirtualVenue(venue)
    times_ms = range(START_MS - (hours - 1) * HOUR_MS, START_MS + 1, HOUR_MS)
    world.settle(times_ms)
    market = world.venue.markets[world.symbols[0]]
    for number, at_ms in enumerate(times_ms):
        row = tuple(map(Decimal, (100 + number, 9000, 1, 50, 1)))
        market.candles.minutes[at_ms] = market.mark_candles.minutes[at_ms] = row
    found = await world.source.settlements(market.symbol, times_ms[0] - 1, START_MS, set())
    assert [(each.at_ms, each.price) for each in found] == [(at_ms, 100 + n) for n, at_ms in enumerate(times_ms)]
    assert elapsed_s() < 5
