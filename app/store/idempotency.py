"""A command as it is submitted, with its free text and idempotency id, and the receipt that answers a retry."""

from collections.abc import Collection
from hashlib import sha256

import msgspec
from msgspec import Struct

from app.engine.commands import Command, Outcome
from app.store.db.bulk import select_rows
from app.store.db.raw_connection import Reader
from app.store.ledger import Head
from app.store.tables.trading import ReceiptRow, RemarkRow

AgentKey = tuple[int, str]


class Remark(Struct, frozen=True, omit_defaults=True, gc=False):
    """A command's free text. The fields are those of `RemarkRow`, in its order."""

    digest: str
    salt: str
    why: str | None = None
    withheld: str | None = None
    strategy: str | None = None
    client_order_id: str | None = None
    decision_id: str | None = None


class Submission(Struct, frozen=True, omit_defaults=True, gc=False):
    """A command from an agent. With an `id_digest` it takes effect at most once; `fingerprint` digests its values."""

    agent: int
    command: Command
    remark: Remark | None = None
    id_digest: str | None = None
    fingerprint: str = ""


class Receipt(Struct, frozen=True, omit_defaults=True, gc=False):
    outcome: Outcome
    head: Head
    fingerprint: str = ""
    replayed: bool = False


_RECEIPTS = msgspec.json.Decoder(Receipt)


def short_digest(data: bytes) -> str:
    """The first 128 bits of SHA-256, in hexadecimal."""
    return sha256(data).hexdigest()[:32]


def client_id_digest(client_order_id: str) -> str:
    return short_digest(client_order_id.encode())


def find_receipts(reader: Reader, keys: Collection[AgentKey]) -> dict[AgentKey, Receipt]:
    by = ("agent_id", "id_digest")
    rows = select_rows(reader, ReceiptRow, by, list(keys), (*by, "body"))
    return {(agent, id_digest): _RECEIPTS.decode(body) for agent, id_digest, body in rows}


def find_remarks(reader: Reader, keys: Collection[AgentKey]) -> dict[AgentKey, Remark]:
    rows = select_rows(reader, RemarkRow, ("agent_id", "digest"), list(keys), ("agent_id", *Remark.__struct_fields__))
    return {(row[0], row[1]): Remark(*row[1:]) for row in rows}
