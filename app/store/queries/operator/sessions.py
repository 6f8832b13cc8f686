"""The operator's sessions, by the digest of their cookies."""

from sqlmodel import Session, col, delete

from app.store.db.bulk import insert_rows
from app.store.tables.operator import OperatorSessionRow


def find_session(session: Session, digest: str) -> OperatorSessionRow | None:
    return session.get(OperatorSessionRow, digest)


def lock_session(session: Session, digest: str, ends_ms: int) -> OperatorSessionRow:
    """Makes the row if need be. Until the commit, another form of the same session waits here."""
    insert_rows(session, OperatorSessionRow, [(digest, ends_ms, False, None, None)], replacing=("ends_ms",))
    return session.get_one(OperatorSessionRow, digest)


def delete_ended_sessions(session: Session, now_ms: int) -> None:
    session.exec(delete(OperatorSessionRow).where(col(OperatorSessionRow.ends_ms) <= now_ms))
