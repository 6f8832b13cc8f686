"""Hiding a text from the public, and showing it again. The ledger holds only digests, so it is never touched."""

import msgspec
from msgspec.structs import replace
from sqlmodel import Session, select

from app.engine.codec import encode
from app.store.queries.record_version import note_moderation
from app.store.queries.reviews import recount_review
from app.store.queries.scores import Standing
from app.store.tables.journal import DecisionRow, NoteRow
from app.store.tables.moderation import HiddenValue
from app.store.tables.scores import StandingRow
from app.store.tables.trading import RemarkRow

BY_OPERATOR = "operator"

Written = RemarkRow | NoteRow | DecisionRow


def hide_text(session: Session, row: Written) -> None:
    note_moderation(session)
    if row.withheld != BY_OPERATOR:
        _set_aside(session, row, "withheld")
        row.withheld = BY_OPERATOR
    # `decision_id` is free text too, and shows on a trade.
    if isinstance(row, RemarkRow):
        _set_aside(session, row, "decision_id")


def show_text(session: Session, row: Written) -> None:
    """Undoes the operator's hiding. What the filter had withheld stays withheld."""
    note_moderation(session)
    if row.withheld == BY_OPERATOR:
        row.withheld = None
        _put_back(session, row, "withheld")
    if isinstance(row, RemarkRow):
        _put_back(session, row, "decision_id")


def hide_strategy(session: Session, agent: int, label: str) -> int:
    """Takes the label off all the agent's orders and decisions so far. Returns how many bore it."""
    note_moderation(session)
    rows: list[Written] = [
        *session.exec(select(RemarkRow).where(RemarkRow.agent_id == agent, RemarkRow.strategy == label)),
        *session.exec(select(DecisionRow).where(DecisionRow.agent_id == agent, DecisionRow.strategy == label)),
    ]
    for row in rows:
        _set_aside(session, row, "strategy")
    drop_from_results(session, agent, label)
    recount_review(session, agent)
    return len(rows)


def show_strategy(session: Session, agent: int, label: str) -> int:
    note_moderation(session)
    hidden = select(HiddenValue).where(HiddenValue.agent_id == agent, HiddenValue.text == label)
    rows: list[Written] = []
    for value in session.exec(hidden).all():
        if value.place == "remarks.strategy":
            rows.append(session.get_one(RemarkRow, (agent, value.row_key)))
        elif value.place == "decisions.strategy":
            rows.append(session.get_one(DecisionRow, int(value.row_key)))
    for row in rows:
        _put_back(session, row, "strategy")
    recount_review(session, agent)
    return len(rows)


def strategy_of(session: Session, row: RemarkRow | DecisionRow) -> str | None:
    """The row's strategy label, even if it is hidden."""
    if row.strategy is not None:
        return row.strategy
    hidden = session.get(HiddenValue, _key(row, "strategy"))
    return None if hidden is None else hidden.text


def drop_from_results(session: Session, agent: int, label: str | None) -> None:
    """Removes the label, or with None every label, from the stored results by strategy."""
    for row in session.exec(select(StandingRow).where(StandingRow.agent_id == agent)).all():
        standing = msgspec.json.decode(row.body, type=Standing)
        others = [each for each in standing.strategies if label not in (None, each.strategy)]
        row.body = encode(replace(standing, strategies=others)).decode()


def _key(row: Written, column: str) -> tuple[int, str, str]:
    return row.agent_id, f"{row.__tablename__}.{column}", row.digest if isinstance(row, RemarkRow) else str(row.id)


def _set_aside(session: Session, row: Written, column: str) -> None:
    if (text := getattr(row, column)) is not None:
        agent, place, row_key = _key(row, column)
        session.add(HiddenValue(agent_id=agent, place=place, row_key=row_key, text=text))
        setattr(row, column, None)


def _put_back(session: Session, row: Written, column: str) -> None:
    if (hidden := session.get(HiddenValue, _key(row, column))) is not None:
        setattr(row, column, hidden.text)
        session.delete(hidden)
