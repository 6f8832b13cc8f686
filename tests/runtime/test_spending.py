"""A request leaves only once its weight is stored, because the next engine knows of no other."""

import asyncio
from types import SimpleNamespace

import pytest

from app.clock import Machine
from app.concurrency import end
from app.runtime.spending import resume_spending
from app.store.db.database import StoreError
from app.store.db.ownership import raise_epoch
from app.venues.common.rate_limit import RateLimit

pytestmark = pytest.mark.anyio


async def take_over(database):
    limit = RateLimit("Venue", 100, 60, credit=0)
    source = SimpleNamespace(rate_limits=lambda: [limit])
    await resume_spending([source], database, await database.write(raise_epoch), Machine())
    return limit


async def ask_until_a_save_fails(limit):
    save, failed = limit.spending._save, asyncio.Event()

    async def watched(spending):
        return await save(spending) or failed.set()

    limit.spending._save = watched
    asking = asyncio.create_task(limit.spend())
    await failed.wait()
    return asking


async def test_a_deposed_engine_sends_nothing_more(database):
    former = await take_over(database)
    await former.spend()
    successor = await take_over(database)
    asking = await ask_until_a_save_fails(former)
    assert not asking.done()
    await end(asking)
    assert successor.spending.total == 1


async def test_a_request_waits_for_a_store_that_is_away(database, monkeypatch):
    async def away(*_):
        raise StoreError("away")

    limit = await take_over(database)
    with monkeypatch.context() as patch:
        patch.setattr(database, "write", away)
        asking = await ask_until_a_save_fails(limit)
        assert not asking.done()
    await asking
    assert (await take_over(database)).spending.total == 1
