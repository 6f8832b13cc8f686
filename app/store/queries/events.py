"""Following one agent's ledger by its `seq`."""

from collections.abc import Collection

from sqlmodel import Session

from app.engine.events import LedgerEntry
from app.store.db.bulk import select_rows
from app.store.db.raw_connection import Reader
from app.store.ledger import read_entry, rows_after
from app.store.tables.trading import AccountRow


def head_seqs(reader: Reader, agents: Collection[int]) -> dict[int, int]:
    rows = select_rows(reader, AccountRow, ("agent_id",), [(agent,) for agent in agents], ("agent_id", "seq"))
    return dict(rows)


def entries_after(session: Session, agent: int, seq: int, limit: int) -> list[LedgerEntry]:
    return [read_entry(row.text) for row in rows_after(session, agent, seq, limit)]
