"""Webhooks' rows: setting one, finding those with an event to send, and recording what became of it."""

import secrets
from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import astuple
from sqlalchemy import bindparam
from sqlmodel import Session, col, delete, select, update

from app.store.db.bulk import insert_rows, select_rows
from app.store.db.raw_connection import Reader
from app.store.tables.agents import AgentRow
from app.store.tables.trading import AccountRow
from app.store.tables.webhooks import WebhookRow

_PROGRESS = ("active", "delivered_seq", "failures", "retry_ms", "last_error")


class Webhook(Struct, frozen=True, gc=False):
    """The fields are those of `WebhookRow`, in its order."""

    agent_id: int
    url: str
    nonce: str
    revision: str
    active: bool
    delivered_seq: int
    failures: int = 0
    retry_ms: int = 0
    last_error: str | None = None

    def __repr__(self) -> str:
        return f"<the webhook of agent {self.agent_id}>"


def find_webhooks(reader: Reader, agents: Collection[int]) -> dict[int, Webhook]:
    rows = select_rows(reader, WebhookRow, ("agent_id",), [(agent,) for agent in agents], Webhook.__struct_fields__)
    return {
        agent: Webhook(agent, url, nonce, revision, bool(active), *progress)
        for agent, url, nonce, revision, active, *progress in rows
    }


def put_webhook(session: Session, agent: int, url: str, after: int | None, head: int) -> Webhook:
    """Creates or re-enables it. Without `after` it resumes where it stopped, or starts at `head` if it is new."""
    # One at a time for each agent, so that two replies cannot give two secrets for one address.
    session.get(AgentRow, agent, with_for_update=True)
    old = session.get(WebhookRow, agent, with_for_update=True)
    if after is None:
        after = head if old is None else old.delivered_seq
    nonce = old.nonce if old is not None and old.url == url else secrets.token_hex(16)
    webhook = Webhook(agent, url, nonce, secrets.token_hex(8), active=True, delivered_seq=after)
    insert_rows(session, WebhookRow, [astuple(webhook)], replacing=Webhook.__struct_fields__[1:])
    return webhook


def remove_webhook(session: Session, agent: int) -> None:
    session.exec(delete(WebhookRow).where(col(WebhookRow.agent_id) == agent))


def agents_due(session: Session, now_ms: int) -> Sequence[int]:
    """Agents whose webhook is active, has an event to send, and is not waiting to retry."""
    head = select(AccountRow.seq).where(AccountRow.agent_id == WebhookRow.agent_id).scalar_subquery()
    due = (col(WebhookRow.active), col(WebhookRow.retry_ms) <= now_ms, col(WebhookRow.delivered_seq) < head)
    return session.exec(select(WebhookRow.agent_id).where(*due)).all()


def save_progress(session: Session, webhooks: Sequence[Webhook]) -> None:
    """Leaves alone a webhook that has since been set again or removed."""
    same = (col(WebhookRow.agent_id) == bindparam("agent"), col(WebhookRow.revision) == bindparam("read_at"))
    rows = [
        {"agent": webhook.agent_id, "read_at": webhook.revision} | {name: getattr(webhook, name) for name in _PROGRESS}
        for webhook in webhooks
    ]
    session.connection().execute(update(WebhookRow).where(*same), rows)
