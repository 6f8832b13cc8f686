"""The queue at a venue's rate limit, against a metered venue, on virtual time."""

import asyncio
import random
from contextlib import suppress

import pytest

from app.clock import Machine
from app.concurrency import end
from app.venues.common.priorities import FUNDING, OWED_BARS, SNAPSHOT, SNAPSHOT_HOUR, Priority, reader_priority
from app.venues.common.rate_limit import RateLimit
from app.venues.source import RateLimited, SourceError
from tests.support.virtual_venue import START_MS, VirtualVenue, elapsed_s, on_virtual_time, sleep_until

# Work that ranks below all of the league's own.
BACKFILL = Priority(8, ceiling=0.5, cap=0.2)


async def ask(source, symbol="BTC", **options):
    """One candle, which weighs 21 at Hyperliquid. Returns when it came."""
    assert await source.bars(symbol, "1m", START_MS, START_MS, **options)
    return elapsed_s()


def ask_many(source, count, symbol="BTC", **options):
    return asyncio.gather(*(ask(source, symbol, **options) for _ in range(count)))


@on_virtual_time
async def test_the_owed_bars_of_40_markets_come_after_two_gaps_8_seconds_apart():
    world = VirtualVenue("hyperliquid")
    first = await ask_many(world.source, 40, priority=OWED_BARS)
    await sleep_until(8)
    second = await ask_many(world.source, 40, priority=OWED_BARS)
    assert max(first) < 1
    assert sum(at_s < 9 for at_s in second) == 15
    assert max(second) < 62
    assert not world.meter.excesses


@pytest.mark.parametrize(("venue", "symbol", "count"), [("hyperliquid", "BTC", 150), ("bybit", "BTCUSDT", 650)])
@on_virtual_time
async def test_the_limit_holds_when_some_requests_are_slow_to_arrive(venue, symbol, count):
    world = VirtualVenue(venue)
    world.latency_s = 3
    asking = ask_many(world.source, count, symbol, priority=OWED_BARS)
    await asyncio.sleep(1)
    world.latency_s = 0.01
    await asking
    assert not world.meter.excesses


@on_virtual_time
async def test_room_goes_to_the_highest_priority_first():
    limit, order = RateLimit("venue", 100, 60), []

    async def take(name, priority, weight):
        async with limit.turn(weight, priority):
            order.append(name)

    await take("first", OWED_BARS, 98)
    waiting = {"backfill": BACKFILL, "snapshot": SNAPSHOT, "hour": SNAPSHOT_HOUR, "funding": FUNDING, "owed": OWED_BARS}
    await asyncio.gather(*(take(name, priority, 45) for name, priority in waiting.items()))
    assert order == ["first", "owed", "funding", "hour", "snapshot", "backfill"]


@on_virtual_time
async def test_whatever_the_others_want_some_owed_bars_go_at_once():
    world = VirtualVenue("hyperliquid")
    others = [ask_many(world.source, 60, priority=priority) for priority in (FUNDING, SNAPSHOT, BACKFILL)]
    await asyncio.sleep(1)
    for number in range(60):
        with suppress(RateLimited):
            await ask(world.source, priority=reader_priority(str(number)))
    started_s = elapsed_s()
    assert max(await ask_many(world.source, 5, priority=OWED_BARS)) < started_s + 0.2
    await asyncio.gather(*others)
    assert not world.meter.excesses


@on_virtual_time
async def test_own_work_waits_through_retry_after_and_a_reader_is_told_how_long():
    world = VirtualVenue("hyperliquid")
    world.retry_after, world.venue.override = {"retry-after": "90"}, lambda _: (429, "null")
    owed = asyncio.create_task(ask(world.source, priority=OWED_BARS))
    await sleep_until(10.5)
    world.venue.override = None
    with pytest.raises(RateLimited, match="429") as refused:
        await ask(world.source)
    assert refused.value.retry_after_s == 80
    assert all(90 < at_s < 91 for at_s in await asyncio.gather(owed, ask(world.source, priority=SNAPSHOT)))
    assert len(world.venue.requests) == 3


@on_virtual_time
async def test_a_block_is_an_error_even_for_what_was_already_waiting():
    world = VirtualVenue("bybit")
    world.venue.override = lambda _: (403, "access too frequent")
    asks = (ask(world.source, "BTCUSDT", priority=OWED_BARS) for _ in range(550))
    assert all(isinstance(each, SourceError) for each in await asyncio.gather(*asks, return_exceptions=True))
    assert elapsed_s() < 6
    assert len(world.venue.requests) < 500


@on_virtual_time
async def test_cancelling_at_any_moment_loses_no_room_and_strands_nobody():
    world, dice = VirtualVenue("hyperliquid"), random.Random(1)
    tasks = [asyncio.create_task(ask(world.source, priority=dice.choice([OWED_BARS, FUNDING]))) for _ in range(300)]
    for task in dice.sample(tasks, 200):
        await asyncio.sleep(dice.choice([0, 0, 0.05, 2]))
        task.cancel()
    await asyncio.wait(tasks)
    assert sum(not task.cancelled() and task.result() > 0 for task in tasks) >= 100
    await asyncio.sleep(61)
    started_s = elapsed_s()
    assert max(await ask_many(world.source, 55, priority=OWED_BARS)) < started_s + 0.2
    assert not world.meter.excesses


@pytest.mark.parametrize(
    ("venue", "symbol", "before", "after", "is_prompt"),
    [
        ("hyperliquid", "BTC", 55, 40, False),
        ("hyperliquid", "BTC", 10, 40, True),
        ("bybit", "BTCUSDT", 460, 400, False),
        ("bybit", "BTCUSDT", 40, 400, True),
    ],
)
@on_virtual_time
async def test_the_limit_holds_across_a_crash(venue, symbol, before, after, is_prompt):
    world, store = VirtualVenue(venue), [None]

    async def save(spending):
        await asyncio.sleep(0.01)
        store.append(spending)
        return True

    def start():
        source = world.new_source()
        source.rate_limits()[0].spending.resume(store[-1], save, Machine())
        return source

    crashing = asyncio.ensure_future(ask_many(start(), before, symbol, priority=OWED_BARS))
    await asyncio.sleep(0.5)
    await end(crashing)
    assert len(world.venue.requests) == before
    assert len(store) <= 3, "requests that begin together share a write"
    source = start()
    await source.offerings()
    assert elapsed_s() < 1, "the stream waits for the listing"
    assert (max(await ask_many(source, after, symbol, priority=OWED_BARS)) < 1.5) == is_prompt
    assert not world.meter.excesses
