"""A chart's marks, over a short history and over a long one."""

import pytest

from app.engine.times import HOUR_MS
from app.store.db.bulk import insert_rows
from app.store.queries.agents import agent_by_slug
from app.store.queries.marks import thinned_marks
from app.store.tables.scores import MarkRow, MarkTimeRow
from tests.support.seeding import RULEBOOK, seed_agent

JOINED_MS = 480_000 * HOUR_MS


@pytest.mark.parametrize(
    ("hours", "missing", "chosen"), [(120, None, [30, 60, 90, 120]), (16_000, 8000, [4000, 7999, 12_000, 16_000])]
)
def test_they_are_evenly_spread_and_end_with_the_latest(database, hours, missing, chosen):
    marked = {hour: JOINED_MS + hour * HOUR_MS for hour in range(1, hours + 1) if hour != missing}
    with database.writing() as session:
        agent = seed_agent(session, "old", JOINED_MS)
        insert_rows(session, MarkTimeRow, [(at_ms, None, None) for at_ms in marked.values()])
        insert_rows(session, MarkRow, [(agent, at_ms, hour) for hour, at_ms in marked.items()])
        marks = thinned_marks(session, RULEBOOK, agent_by_slug(session, "old"), 4)
    assert [(mark.at_ms, mark.equity) for mark in marks] == [(marked[hour], hour) for hour in chosen]
