"""The latest cycle's prices. They commit with the ledger, so fills and snapshots always use the same ones."""

import msgspec
from sqlmodel import Session

from app.engine.codec import encode
from app.engine.cycles import Cycle
from app.store.identity import read_fact, write_fact


def latest_cycle(session: Session) -> Cycle | None:
    text = read_fact(session, "cycle")
    return None if text is None else msgspec.json.decode(text, type=Cycle)


def write_cycle(session: Session, cycle: Cycle) -> None:
    write_fact(session, "cycle", encode(cycle).decode())
