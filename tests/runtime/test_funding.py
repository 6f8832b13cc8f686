"""When the search for a settlement ends, on virtual time."""

import asyncio
from types import SimpleNamespace

from app.engine.times import DAY_MS, HOUR_MS
from app.runtime.funding import FundingBooker
from app.store.queries.funding import FundingProgress
from tests.support.virtual_venue import START_MS, VirtualVenue, elapsed_s, on_virtual_time

KEY = "hyperliquid:BTC"
DOWN_MS = START_MS - 4 * DAY_MS


@on_virtual_time
async def test_a_missing_rate_is_written_off_only_after_an_hour_of_answers_and_with_a_warning(caplog):
    world = VirtualVenue("hyperliquid")
    booked = set(range(DOWN_MS + 2 * HOUR_MS, START_MS + 1, HOUR_MS))
    progress = FundingProgress(DOWN_MS, booked, 0)

    async def stored(*_):
        return {KEY: progress}

    market = SimpleNamespace(
        instrument=(await world.source.offerings())[0].instrument,
        seen_ms=START_MS,
        triggers=SimpleNamespace(by_agent={1: None}),
    )
    engine = SimpleNamespace(state=SimpleNamespace(markets={KEY: market}))
    writer = SimpleNamespace(engine=engine, on_changes=[], on_loaded=[], epoch=1)
    database = SimpleNamespace(order_path=SimpleNamespace(read=stored), write=stored)
    funder = FundingBooker({"hyperliquid": world.source}, writer, database, world.clock)

    async def poll_for(minutes):
        until_s = elapsed_s() + minutes * 60
        while elapsed_s() < until_s:
            await funder._poll_and_report(KEY)
            await asyncio.sleep(60)

    await poll_for(30)
    world.venue.override = lambda _: (502, "Bad gateway")
    await poll_for(120)
    world.venue.override = None
    await poll_for(55)
    assert progress.funded_ms == DOWN_MS
    assert "written off" not in caplog.text
    await poll_for(10)
    assert progress.funded_ms > DOWN_MS + HOUR_MS
    assert caplog.text.count("written off") == 1
    assert "1 settlements of hyperliquid:BTC" in caplog.text
