"""Many rows in one statement, for the order path.

The rows travel as one JSON value, both ways. The statement's text never changes, so it is planned once, and the
database does its work in one call that releases the interpreter's lock once, instead of once a row.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, cast

from msgspec.json import Decoder
from sqlalchemy import Column, Table
from sqlalchemy.dialects import postgresql, sqlite
from sqlmodel import Session, SQLModel

from app.engine.codec import encode
from app.store.db.raw_connection import Reader, raw_connection_of
from app.store.tables.abbreviated import Abbreviated, abbreviate, expand

Rows = Sequence[Sequence[object]]

# A market crash puts every stop in one batch. One huge value would be copied several times, and PostgreSQL
# refuses one of 256 MiB, as it would again after each reload.
ROWS_AT_A_TIME = 2000

_decode_rows = Decoder(list[list[Any]]).decode


def insert_rows(session: Session, model: type[SQLModel], rows: Rows, *, replacing: tuple[str, ...] = ()) -> None:
    """Inserts rows given in column order. An existing key has its `replacing` columns overwritten, or is an error."""
    for start in range(0, len(rows), ROWS_AT_A_TIME):
        stored = encode(_converted(rows[start : start + ROWS_AT_A_TIME], _abbreviated_places(model), abbreviate))
        if raw := raw_connection_of(session):
            raw.run(_insert(model, raw.dialect, replacing), stored.decode())
        else:
            connection = session.connection()
            connection.exec_driver_sql(_insert(model, connection.dialect.name, replacing), (stored.decode(),))


def select_rows(
    reader: Reader, model: type[SQLModel], by: tuple[str, ...], keys: Rows, columns: tuple[str, ...]
) -> Sequence[Any]:
    """The `columns` of the rows whose `by` columns equal one of the keys."""
    wanted = encode(keys).decode()
    if raw := raw_connection_of(reader):
        found = raw.value(_select(model, raw.dialect, by, columns), wanted)
    else:
        connection = cast(Session, reader).connection()
        found = connection.exec_driver_sql(_select(model, connection.dialect.name, by, columns), (wanted,)).scalar_one()
    return _converted(_decode_rows(found or "[]"), _abbreviated_places(model, columns), expand)


def _converted(rows: Sequence[Sequence[Any]], places: tuple[int, ...], convert: Callable[[str], str]) -> Sequence[Any]:
    """Does the work of the column's type, which these statements bypass."""
    for place in places:
        rows = [(*row[:place], convert(row[place]), *row[place + 1 :]) for row in rows]
    return rows


@cache
def _abbreviated_places(model: type[SQLModel], names: tuple[str, ...] | None = None) -> tuple[int, ...]:
    columns = _table(model).columns
    return tuple(
        place for place, name in enumerate(names or columns.keys()) if isinstance(columns[name].type, Abbreviated)
    )


@cache
def _insert(model: type[SQLModel], dialect: str, replacing: tuple[str, ...]) -> str:
    table = _table(model)
    names = ", ".join(f'"{column.name}"' for column in table.columns)
    values = ", ".join(_element(dialect, index, column) for index, column in enumerate(table.columns))
    statement = f"INSERT INTO {table.name} ({names}) SELECT {values} FROM {_source(dialect)} WHERE true"
    if replacing:
        key = ", ".join(f'"{column.name}"' for column in table.primary_key)
        changes = ", ".join(f'"{name}" = excluded."{name}"' for name in replacing)
        statement += f" ON CONFLICT ({key}) DO UPDATE SET {changes}"
    return statement


@cache
def _select(model: type[SQLModel], dialect: str, by: tuple[str, ...], columns: tuple[str, ...]) -> str:
    table = _table(model)
    names = ", ".join(f't."{name}"' for name in columns)
    match = " AND ".join(
        f't."{name}" = {_element(dialect, index, table.columns[name])}' for index, name in enumerate(by)
    )
    # Both forms make the planner look each key up in the index, whatever it guesses about their number.
    if dialect == "sqlite":
        rows = f"{_source(dialect)} CROSS JOIN {table.name} t WHERE {match}"
        return f"SELECT json_group_array(json_array({names})) FROM {rows}"
    rows = f"{_source(dialect)}, LATERAL (SELECT * FROM {table.name} t WHERE {match} OFFSET 0) t"
    return f"SELECT json_agg(json_build_array({names}))::text FROM {rows}"


def _table(model: type[SQLModel]) -> Table:
    return model.metadata.tables[str(model.__tablename__)]


def _source(dialect: str) -> str:
    return "json_each(?) r" if dialect == "sqlite" else "jsonb_array_elements(%s::jsonb) r"


def _element(dialect: str, index: int, column: Column[Any]) -> str:
    if dialect == "sqlite":
        return f"json_extract(r.value, '$[{index}]')"
    return f"CAST(r.value ->> {index} AS {column.type.compile(postgresql.dialect())})"  # type: ignore[no-untyped-call]


def add_counts(session: Session, model: type[SQLModel], counts: Mapping[Any, int]) -> None:
    """Adds to a table of key columns and one count. `counts` is keyed by tuple. A missing row starts from zero."""
    if not counts:
        return
    connection = session.connection()
    insert = (sqlite.insert if connection.dialect.name == "sqlite" else postgresql.insert)(model)
    *key, count = insert.table.columns
    adding = insert.on_conflict_do_update(index_elements=key, set_={count.name: count + insert.excluded[count.name]})
    # Sorted, so that two processes cannot deadlock.
    rows = [dict(zip(insert.table.columns.keys(), (*each, counts[each]), strict=True)) for each in sorted(counts)]
    connection.execute(adding, rows)
