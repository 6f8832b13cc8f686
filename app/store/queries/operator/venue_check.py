"""What the nightly check against the venues reads, and what it found."""

import msgspec
from msgspec import Struct
from sqlmodel import Session, col, select

from app.store.identity import read_fact, write_fact
from app.store.tables.trading import TradeRow

_FACT = "venue_check"


class VenueCheck(Struct, frozen=True):
    """Of the day that ended at `midnight_ms`. `first_faults` are the first few of `faults`."""

    midnight_ms: int = 0
    checked_ms: int = 0
    trades: int = 0
    faults: int = 0
    first_faults: list[str] = []
    gaps: list[str] = []


def read_venue_check(session: Session) -> VenueCheck:
    return msgspec.json.decode(read_fact(session, _FACT) or "{}", type=VenueCheck)


def write_venue_check(session: Session, found: VenueCheck) -> None:
    write_fact(session, _FACT, msgspec.json.encode(found).decode())


def trades_finished(session: Session, from_ms: int, to_ms: int) -> dict[int, set[int]]:
    """By agent, the `seq` that opened each."""
    query = select(TradeRow.agent_id, TradeRow.seq).where(col(TradeRow.closed_ms).between(from_ms, to_ms - 1))
    found: dict[int, set[int]] = {}
    for agent, seq in session.exec(query):
        found.setdefault(agent, set()).add(seq)
    return found
