"""What the engine commits of a contest: the latest cycle's prices, and the end."""

import msgspec
from sqlmodel import Session

from app.engine.codec import encode
from app.engine.cycles import Cycle
from app.store.identity import read_fact, write_fact


def latest_cycle(session: Session) -> Cycle | None:
    text = read_fact(session, "cycle")
    return None if text is None else msgspec.json.decode(text, type=Cycle)


def write_cycle(session: Session, cycle: Cycle) -> None:
    """The prices commit with the ledger, so fills and snapshots always use the same ones."""
    write_fact(session, "cycle", encode(cycle).decode())


def ended_at(session: Session) -> int | None:
    """The contest's end, once every position is closed and every market's last price is stored. Until then None."""
    text = read_fact(session, "ended")
    return None if text is None else int(text)


def write_ended(session: Session, end_ms: int) -> None:
    write_fact(session, "ended", str(end_ms))
