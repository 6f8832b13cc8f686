"""Whether a contest's ledgers are complete."""

from sqlmodel import Session

from app.store.identity import read_fact, write_fact


def ended_at(session: Session) -> int | None:
    """The contest's end, once every position is closed and every market's last price is stored. Until then None."""
    text = read_fact(session, "ended")
    return None if text is None else int(text)


def write_ended(session: Session, end_ms: int) -> None:
    write_fact(session, "ended", str(end_ms))
