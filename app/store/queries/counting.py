"""Increments counters in a table that several processes write."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy.dialects import postgresql, sqlite
from sqlmodel import Session, SQLModel


def add_counts(session: Session, model: type[SQLModel], counts: Mapping[Any, int]) -> None:
    """For a table of key columns and one count. `counts` is keyed by tuple. A missing row starts from zero."""
    if not counts:
        return
    connection = session.connection()
    insert = (sqlite.insert if connection.dialect.name == "sqlite" else postgresql.insert)(model)
    *key, count = insert.table.columns
    adding = insert.on_conflict_do_update(index_elements=key, set_={count.name: count + insert.excluded[count.name]})
    # Sorted, so that two processes cannot deadlock.
    rows = [dict(zip(insert.table.columns.keys(), (*each, counts[each]), strict=True)) for each in sorted(counts)]
    connection.execute(adding, rows)
