import pytest
from sqlalchemy import event
from sqlalchemy.exc import IntegrityError
from sqlmodel import select

from app.store.db.bulk import ROWS_AT_A_TIME, insert_rows
from app.store.tables.agents import WalkIn


def test_a_huge_batch_goes_in_bounded_statements_and_is_still_all_or_nothing(database):
    rows, sizes = [(number, "address", 1) for number in range(2 * ROWS_AT_A_TIME + 1)], []

    @event.listens_for(database.engine, "before_cursor_execute")
    def note_size(connection, cursor, statement, parameters, *_):
        if statement.startswith("INSERT"):
            sizes.append(parameters[0].count("address"))

    with pytest.raises(IntegrityError), database.writing() as session:
        insert_rows(session, WalkIn, [*rows, rows[0]])
    with database.writing() as session:
        insert_rows(session, WalkIn, rows)
        assert sorted(session.exec(select(WalkIn.day_ms))) == list(range(len(rows)))
    assert max(sizes) == ROWS_AT_A_TIME
