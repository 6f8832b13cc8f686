"""A command as it is submitted, with its free text and idempotency id, and the receipt that answers a retry."""

from collections.abc import Collection, Mapping
from hashlib import sha256

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from app.engine.accounts import opened
from app.engine.commands import Command, Outcome
from app.engine.events import Event, LedgerEntry, OrderFilled
from app.engine.orders import Position
from app.store.db.bulk import select_rows
from app.store.db.raw_connection import Reader
from app.store.ledger import Head, read_entry
from app.store.tables.trading import LedgerRow, ReceiptRow, RemarkRow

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


class _StoredReceipt(Struct, frozen=True, omit_defaults=True, gc=False):
    """A receipt without what the ledger holds for good: its head's hash, and the order and trade at these `seq`s.

    With `opened`, its position is the one that the order's entry opened.
    The first release's receipts have their order and trade in `outcome`, and are read the same way.
    """

    outcome: Outcome
    fingerprint: str = ""
    order_seq: int | None = None
    trade_seq: int | None = None
    opened: bool = False


_RECEIPTS = msgspec.json.Decoder(_StoredReceipt)
# A command's order and trade are in its last entries, though a halt or cancellations may follow them.
_ENTRIES_SEARCHED = 8


def short_digest(data: bytes) -> str:
    """The first 128 bits of SHA-256, in hexadecimal."""
    return sha256(data).hexdigest()[:32]


def client_id_digest(client_order_id: str) -> str:
    return short_digest(client_order_id.encode())


def receipt_text(receipt: Receipt, agent: int, entries: Mapping[tuple[int, int], LedgerEntry]) -> str:
    """The receipt as it is stored. `entries` are those that commit with it, by agent and `seq`."""
    outcome, seqs = receipt.outcome, {}
    for part in ("order", "trade"):
        if (value := getattr(outcome, part)) is not None:
            for seq in range(outcome.seq, outcome.seq - _ENTRIES_SEARCHED, -1):
                if (entry := entries.get((agent, seq))) and getattr(entry.event, part, None) == value:
                    seqs[part] = seq
                    break
    rest = replace(outcome, **dict.fromkeys(seqs))
    position = _opened_by(entries[agent, seqs["order"]].event) if "order" in seqs else None
    if is_opened := position is not None and position == outcome.position:
        rest = replace(rest, position=None)
    stored = _StoredReceipt(rest, receipt.fingerprint, seqs.get("order"), seqs.get("trade"), is_opened)
    return msgspec.json.encode(stored).decode()


def _opened_by(event: Event) -> Position | None:
    if isinstance(event, OrderFilled) and event.order.fill and event.risk is not None and event.rulebook is not None:
        return opened(event.order, event.order.fill, event.risk, event.rulebook)
    return None


def find_receipts(reader: Reader, keys: Collection[AgentKey]) -> dict[AgentKey, Receipt]:
    """Needs no transaction: a receipt commits with its entries, and neither ever changes."""
    by = ("agent_id", "id_digest")
    rows = select_rows(reader, ReceiptRow, by, list(keys), (*by, "body"))
    if not rows:
        return {}
    stored = {(agent, id_digest): _RECEIPTS.decode(body) for agent, id_digest, body in rows}
    wanted = {
        (agent, seq)
        for (agent, _), each in stored.items()
        for seq in (each.outcome.seq, each.order_seq, each.trade_seq)
        if seq is not None
    }
    found = select_rows(reader, LedgerRow, ("agent_id", "seq"), list(wanted), ("agent_id", "seq", "hash", "text"))
    ledger = {(agent, seq): (digest, text) for agent, seq, digest, text in found}

    def whole(agent: int, each: _StoredReceipt) -> Receipt:
        seqs = {"order": each.order_seq, "trade": each.trade_seq}
        events = {part: read_entry(ledger[agent, seq][1]).event for part, seq in seqs.items() if seq}
        parts = {part: getattr(event, part) for part, event in events.items()}
        if each.opened:
            parts["position"] = _opened_by(events["order"])
        head = Head(each.outcome.seq, ledger[agent, each.outcome.seq][0])
        return Receipt(replace(each.outcome, **parts), head, each.fingerprint)

    return {key: whole(key[0], each) for key, each in stored.items()}


def find_remarks(reader: Reader, keys: Collection[AgentKey]) -> dict[AgentKey, Remark]:
    rows = select_rows(reader, RemarkRow, ("agent_id", "digest"), list(keys), ("agent_id", *Remark.__struct_fields__))
    return {(row[0], row[1]): Remark(*row[1:]) for row in rows}
