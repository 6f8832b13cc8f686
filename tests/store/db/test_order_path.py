"""What an order waits for does not wait for readers, or for other writers."""

import asyncio
import threading

import pytest
from sqlalchemy import text

from app.store.queries.agent_queries import head_seqs
from app.store.tables.trading import AccountRow

pytestmark = pytest.mark.anyio


def add_account(session):
    session.add(AccountRow(agent_id=1, seq=10, hash="", state="", day_ms=0, day_equity="0"))


async def test_readers_that_hold_all_they_can_leave_the_order_path_free(database):
    freed = threading.Event()

    def hold(session):
        session.execute(text("SELECT count(*) FROM accounts"))
        freed.wait(60)

    readers = [asyncio.ensure_future(database.read(hold)) for _ in range(50)]
    try:
        await asyncio.sleep(0)
        await database.commit(add_account)
        assert await database.order_path.read_raw(head_seqs, [1]) == {1: 10}
        assert await database.order_path.read(head_seqs, [1]) == {1: 10}
        assert not any(reader.done() for reader in readers)
    finally:
        freed.set()
        await asyncio.gather(*readers, return_exceptions=True)


async def test_a_commit_goes_ahead_of_the_writes_that_wait(database):
    freed, order = threading.Event(), []

    def hold(session):
        freed.wait(60)
        order.append("write")

    writes = [asyncio.ensure_future(database.write(hold)) for _ in range(20)]
    commit = asyncio.ensure_future(database.commit(lambda session: order.append("commit")))
    # SQLite has one writer at a time, so there the write in progress ends first.
    await (asyncio.sleep(0) if database.is_sqlite else commit)
    freed.set()
    await asyncio.gather(commit, *writes)
    assert order.index("commit") <= 1
