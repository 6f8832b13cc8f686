"""Look-ups of one statement, outside a session."""

import pytest
from sqlalchemy import make_url, text

from app.store.db.database import Database, StoreError
from app.store.queries.agent_queries import head_seqs
from app.store.tables.trading import AccountRow

pytestmark = pytest.mark.anyio


def add_account(session, agent):
    session.add(AccountRow(agent_id=agent, seq=agent * 10, hash="", state="", day_ms=0, day_equity="0"))


async def test_a_glance_sees_each_commit_and_leaves_transactions_whole(database):
    def add_and_fail(session):
        add_account(session, 2)
        session.flush()
        raise ValueError

    assert await database.read_raw(head_seqs, [1, 2]) == {}
    with pytest.raises(ValueError):  # noqa: PT011
        await database.write(add_and_fail)
    await database.write(add_account, 1)
    assert await database.read_raw(head_seqs, [1, 2]) == {1: 10}


async def test_a_lost_server_is_a_store_error_and_its_return_is_noticed(postgres_url, postgres_server):
    database = Database(make_url(postgres_url).set(drivername="postgresql+psycopg"))
    try:
        AccountRow.__table__.create(database.engine)
        await database.write(add_account, 1)
        with database.reading() as one, database.reading() as other:
            for session in (one, other):
                session.execute(text("SELECT 1"))
        postgres_server.stop()
        try:
            for _ in range(2):
                with pytest.raises(StoreError):
                    await database.read_raw(head_seqs, [1])
        finally:
            postgres_server.start()
        assert await database.read_raw(head_seqs, [1]) == {1: 10}
    finally:
        database.close()
