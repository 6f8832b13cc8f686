"""Practice runs in the league's store: finding one, adding a step to it, and deleting old ones."""

from collections.abc import Collection, Sequence
from typing import Literal, Self

import sqlalchemy
from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import ColumnElement, bindparam, insert
from sqlmodel import Session, case, col, delete, func, select, update

from app.engine.times import DAY_MS
from app.store.db.bulk import select_rows
from app.store.db.raw_connection import Reader
from app.store.tables.agents import AgentRow
from app.store.tables.practice import RunRow, RunStepRow

# How long an ended run is kept, and how many of an agent's. The oldest make room.
KEPT_DAYS = 90
MOST_KEPT = 100

# A column that identifies a run, and its value.
RunKey = tuple[Literal["id", "token", "key_hash"], str]

_ID, _VERSION, _CHANGED_MS = col(RunRow.id), col(RunRow.version), col(RunRow.changed_ms)
_MOVE = update(RunRow).where(bindparam("run") == _ID, bindparam("seen") == _VERSION)
_ADD_STEP = insert(RunStepRow)
# Every advance waits for this, so on PostgreSQL it is one round trip.
_MOVE_AND_ADD_STEP = """
WITH moved AS (
    UPDATE practice_runs
    SET version = %(version)s, now_ms = %(now_ms)s, has_ended = %(has_ended)s, changed_ms = %(changed_ms)s
    WHERE id = %(run)s AND version + 1 = %(version)s
    RETURNING id, version
), replaced AS (
    DELETE FROM practice_steps WHERE %(is_image)s AND run_id = %(run)s AND EXISTS (SELECT FROM moved)
)
INSERT INTO practice_steps (run_id, version, is_image, body) SELECT id, version, %(is_image)s, %(body)s FROM moved
"""


class RunState(Struct, frozen=True, gc=False):
    version: int
    now_ms: int
    has_ended: bool = False


class RunHead(Struct, frozen=True, gc=False):
    """What every call to a run needs. The fields are columns of `RunRow`."""

    id: str
    agent_id: int
    token: str
    key_hash: str
    label: str | None
    setup: str
    changed_ms: int
    version: int
    has_ended: bool


class Expiry(Struct, frozen=True):
    """An open run, and an ended one, has expired if it last changed by these times."""

    open_ms: int
    ended_ms: int

    @classmethod
    def at(cls, now_ms: int, idle_days: float) -> Self:
        return cls(now_ms - round(idle_days * DAY_MS), now_ms - KEPT_DAYS * DAY_MS)

    def covers(self, run: RunHead) -> bool:
        return run.changed_ms <= (self.ended_ms if run.has_ended else self.open_ms)

    def condition(self) -> ColumnElement[bool]:
        return col(RunRow.changed_ms) <= case((col(RunRow.has_ended), self.ended_ms), else_=self.open_ms)


class Step(Struct, frozen=True, gc=False):
    is_image: bool
    body: bytes


def find_runs(reader: Reader, keys: Collection[RunKey]) -> dict[RunKey, RunHead]:
    found = {}
    for column in {column for column, _ in keys}:
        values = [(value,) for each, value in keys if each == column]
        for row in select_rows(reader, RunRow, (column,), values, RunHead.__struct_fields__):
            head = RunHead(*row)
            found[column, getattr(head, column)] = head
    return found


def runs_of(session: Session, agent: int, expiry: Expiry, offset: int, limit: int) -> list[RunRow]:
    """Newest first."""
    query = select(RunRow).where(RunRow.agent_id == agent, ~expiry.condition())
    return list(session.exec(query.order_by(col(RunRow.started_ms).desc(), _ID).offset(offset).limit(limit)))


def add_run(session: Session, row: RunRow, image: bytes, most_open: int, expiry: Expiry) -> bool:
    """False if its agent has the most open runs already."""
    # The lock keeps two starts from both taking the last place.
    session.exec(select(AgentRow.id).where(AgentRow.id == row.agent_id).with_for_update(key_share=True)).one()
    own = col(RunRow.agent_id) == row.agent_id
    _delete(session, own, expiry.condition())
    if session.exec(select(func.count()).where(own, ~col(RunRow.has_ended))).one() >= most_open:
        return False
    ended = select(_ID).where(own, col(RunRow.has_ended)).order_by(_CHANGED_MS.desc())
    _delete(session, _ID.in_(session.exec(ended.offset(MOST_KEPT)).all()))
    session.add_all([row, RunStepRow(run_id=row.id, version=row.version, is_image=True, body=image)])
    return True


def add_step(session: Session, run: str, state: RunState, step: Step, now_ms: int) -> bool:
    """False if the run is not at the version before `state`. An image replaces all earlier steps."""
    connection = session.connection()
    moved = {"version": state.version, "now_ms": state.now_ms, "has_ended": state.has_ended, "changed_ms": now_ms}
    if connection.dialect.name != "sqlite":
        return connection.exec_driver_sql(_MOVE_AND_ADD_STEP, {"run": run, **moved, **asdict(step)}).rowcount > 0
    if not connection.execute(_MOVE, {"run": run, "seen": state.version - 1, **moved}).rowcount:
        return False
    if step.is_image:
        connection.execute(delete(RunStepRow).where(col(RunStepRow.run_id) == run))
    connection.execute(
        _ADD_STEP, {"run_id": run, "version": state.version, "is_image": step.is_image, "body": step.body}
    )
    return True


def steps_after(session: Session, run: str, version: int) -> tuple[RunState, Sequence[Step]] | None:
    """The run's state and the steps that lead to it from `version`, or None if it has been deleted."""
    found = session.exec(select(_VERSION, RunRow.now_ms, RunRow.has_ended).where(col(RunRow.id) == run)).first()
    if found is None:
        return None
    query = sqlalchemy.select(col(RunStepRow.is_image), col(RunStepRow.body))
    rows = session.connection().execute(
        query.where(col(RunStepRow.run_id) == run, col(RunStepRow.version) > version).order_by(col(RunStepRow.version))
    )
    return RunState(*found), [Step(*row) for row in rows]


def stored_bytes(session: Session, agent: int) -> int:
    own = select(_ID).where(col(RunRow.agent_id) == agent)
    query = select(func.sum(func.length(RunStepRow.body))).where(col(RunStepRow.run_id).in_(own))
    return int(session.exec(query).one() or 0)


def find_result(session: Session, run: str) -> str | None:
    return session.exec(select(RunRow.result).where(col(RunRow.id) == run)).first()


def save_result(session: Session, run: str, result: str) -> None:
    session.exec(update(RunRow).where(col(RunRow.id) == run, col(RunRow.result).is_(None)).values(result=result))


def oldest_practised_ms(session: Session, since_ms: int) -> int | None:
    """The earliest real time at which an open run starts, of those from `since_ms` on."""
    earliest = select(func.min(RunRow.history_ms)).where(~col(RunRow.has_ended), RunRow.history_ms >= since_ms)
    return session.exec(earliest).one()


def delete_run(session: Session, agent: int, run: str) -> bool:
    return _delete(session, col(RunRow.agent_id) == agent, col(RunRow.id) == run) > 0


def delete_runs_of(session: Session, agent: int) -> None:
    _delete(session, col(RunRow.agent_id) == agent)


def delete_expired_runs(session: Session, expiry: Expiry, most: int = 50) -> None:
    """A few at a time, since orders wait for this transaction on SQLite."""
    _delete(session, _ID.in_(session.exec(select(_ID).where(expiry.condition()).limit(most)).all()))


def _delete(session: Session, *conditions: ColumnElement[bool]) -> int:
    """The runs go first, so that a step which is being added to one is waited for, and then deleted too."""
    connection = session.connection()
    runs = connection.scalars(delete(RunRow).where(*conditions).returning(_ID)).all()
    if runs:
        connection.execute(delete(RunStepRow).where(col(RunStepRow.run_id).in_(runs)))
    return len(runs)
