"""The ledger's text and its hash chain.

An entry is compact JSON with sorted keys and no floats: `agent`, `at`, `data`, `prev`, `seq`, `type` and `v`.
Its hash is the SHA-256 of that text, and `prev` is the hash of the agent's entry before it.
"""

from hashlib import sha256

import msgspec
from msgspec import Raw, Struct
from sqlmodel import Session, col, select

from app.engine.codec import encode_canonical
from app.engine.events import EVENT_NAMES, EVENT_TYPES, LedgerEntry
from app.engine.times import from_rfc3339, rfc3339
from app.store.db.bulk import select_rows
from app.store.db.raw_connection import Reader
from app.store.tables.trading import LedgerRow

FORMAT_VERSION = 1


class Head(Struct, frozen=True, gc=False):
    seq: int
    hash: str


GENESIS = Head(0, "0" * 64)


class _Envelope(Struct):
    agent: int
    seq: int
    at: str
    type: str
    data: Raw


_ENVELOPES = msgspec.json.Decoder(_Envelope)
_EVENTS = {name: msgspec.json.Decoder(kind) for name, kind in EVENT_TYPES.items()}


def seal(entry: LedgerEntry, previous_hash: str) -> tuple[str, str]:
    """An entry's canonical text and its hash."""
    text = encode_canonical(
        {
            "agent": entry.agent,
            "at": rfc3339(entry.at_ms),
            "data": entry.event,
            "prev": previous_hash,
            "seq": entry.seq,
            "type": EVENT_NAMES[type(entry.event)],
            "v": FORMAT_VERSION,
        }
    )
    return text.decode(), sha256(text).hexdigest()


def read_entry(text: str) -> LedgerEntry:
    envelope = _ENVELOPES.decode(text)
    event = _EVENTS[envelope.type].decode(envelope.data)
    return LedgerEntry(envelope.agent, envelope.seq, from_rfc3339(envelope.at), event)


def published_lines(reader: Reader, agent: int, after: int, count: int) -> list[str]:
    """Up to `count` entries, oldest first. A ledger has no gaps, so they can be asked for by number."""
    keys = [(agent, seq) for seq in range(after + 1, after + count + 1)]
    rows = select_rows(reader, LedgerRow, ("agent_id", "seq"), keys, ("seq", "text", "hash"))
    return [published_line(text, digest) for _, text, digest in sorted(rows)]


def published_line(text: str, digest: str) -> str:
    """An entry as the public gets it: its text, with its own hash as one more key."""
    return f'{text[:-1]},"hash":"{digest}"}}\n'


def rows_after(session: Session, agent: int, seq: int, limit: int) -> list[LedgerRow]:
    query = select(LedgerRow).where(LedgerRow.agent_id == agent, LedgerRow.seq > seq)
    return list(session.exec(query.order_by(col(LedgerRow.seq)).limit(limit)))


def entries_after(session: Session, agent: int, seq: int, limit: int) -> list[LedgerEntry]:
    return [read_entry(row.text) for row in rows_after(session, agent, seq, limit)]
