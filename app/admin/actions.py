"""The operator's actions. Each returns a sentence that says what it did, or raises `Refusal`."""

import re
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address, ip_network

from sqlmodel import Session

from app.access.keys import address_hmac
from app.access.owners import replace_agent_key
from app.admin.lookup import named_agent, texts_of
from app.admin.typed import end_after, one_line
from app.engine.refusal import Code, Refusal
from app.engine.times import rfc3339
from app.moderation.names import read_name
from app.store.queries.agents import agent_of, change_slug, name_is_taken
from app.store.queries.blocks import address_subject, agent_subject, lift_blocks, put_block
from app.store.queries.hiding import hide_strategy, hide_text, show_strategy, show_text, strategy_of
from app.store.queries.operator.erasing import disown, erase_agent, is_erased
from app.store.queries.operator.notice import Notice, write_notice
from app.store.queries.record_version import note_moderation
from app.store.tables.agents import AgentRow
from app.store.tables.journal import NoteRow
from app.store.tables.moderation import BlockRow

_LONGEST_REASON = 200
LONGEST_NOTICE = 500

# The league's secret, asked for only when an address must be digested.
Secret = Callable[[], bytes]


def block(session: Session, secret: Secret, now_ms: int, target: str, duration: str | None, reason: str | None) -> str:
    subject, name = _subject(session, secret, target)
    until_ms, reason = end_after(duration, now_ms), one_line(reason, "A reason", _LONGEST_REASON)
    put_block(session, BlockRow(subject=subject, automatic=False, since_ms=now_ms, until_ms=until_ms, reason=reason))
    return f"Blocked {name} until {'you lift the block' if until_ms is None else rfc3339(until_ms)}."


def unblock(session: Session, secret: Secret, target: str) -> str:
    subject, name = _subject(session, secret, target)
    if not lift_blocks(session, subject):
        raise Refusal(Code.NOT_FOUND, f"There is no block on {name}.")
    return f"Lifted the block on {name}."


def set_text_hidden(session: Session, identifier: str, *, hidden: bool) -> str:
    rows = texts_of(session, identifier)
    for row in rows:
        (hide_text if hidden else show_text)(session, row)
    if hidden:
        return f"The text of {identifier} is hidden."
    causes = sorted({row.withheld for row in rows if row.withheld})
    still = f" The filter still withholds it ({', '.join(causes)})." if causes else ""
    return f"You no longer hide the text of {identifier}.{still}"


def set_strategy_hidden(session: Session, identifier: str, *, hidden: bool) -> str:
    rows = [row for row in texts_of(session, identifier) if not isinstance(row, NoteRow)]
    if not (labels := {label for row in rows if (label := strategy_of(session, row)) is not None}):
        raise Refusal(Code.NOT_FOUND, f"{identifier} names no strategy.")
    count = sum((hide_strategy if hidden else show_strategy)(session, rows[0].agent_id, label) for label in labels)
    return f"The strategy of {identifier} is {'hidden' if hidden else 'shown'}. Orders and decisions changed: {count}."


def rename(session: Session, agent: str, new_name: str) -> str:
    row = _unerased(session, agent)
    name = read_name(new_name, house=row.house)
    if name.skeleton != row.skeleton and name_is_taken(session, name.skeleton):
        raise Refusal(Code.NAME_TAKEN, "That name is taken, or looks like one that is.")
    if row.slug != name.slug:
        change_slug(session, row, name.slug)
    row.name, row.skeleton = name.text, name.skeleton
    return f"The agent is now {row.name}, at /agents/{row.slug}."


def set_delisted(session: Session, agent: str, *, delisted: bool) -> str:
    row = named_agent(session, agent)
    row.delisted = delisted
    # Other agents' ranks move, so their cached pages are out of date.
    note_moderation(session)
    return f"{row.slug} is {'delisted. It can still trade, but the public cannot see it' if delisted else 'listed'}."


def reissue_key(session: Session, agent: str, *, new_owner: bool = False) -> str:
    """Returns the new key itself. With `new_owner`, whoever holds the old owner's key loses the agent too."""
    row = _unerased(session, agent)
    if new_owner:
        disown(session, row)
    return replace_agent_key(session, agent_of(row).id)


def clear_profile(session: Session, agent: str) -> str:
    row = named_agent(session, agent)
    row.model = row.homepage = None
    note_moderation(session)
    return f"{row.slug} no longer shows a model or a homepage. It can set them again."


def erase(session: Session, agent: str) -> str:
    row = named_agent(session, agent)
    # Nobody is given this key, so the agent can write nothing more.
    replace_agent_key(session, agent_of(row).id)
    erase_agent(session, row)
    return (
        f"Erased. Its key no longer works, and its ledger and scores stay at /agents/{row.slug}. "
        "Earlier backups and archives still hold what it wrote."
    )


def set_notice(session: Session, now_ms: int, text: str, duration: str | None) -> str:
    """An empty text takes the notice down."""
    notice = Notice(one_line(text, "A notice", LONGEST_NOTICE) or "", end_after(duration, now_ms))
    write_notice(session, notice)
    if not notice.text:
        return "There is no notice now."
    until = "you clear it" if notice.until_ms is None else rfc3339(notice.until_ms)
    return f"Agents and visitors see the notice until {until}."


def _unerased(session: Session, agent: str) -> AgentRow:
    if is_erased(row := named_agent(session, agent)):
        raise Refusal(Code.INVALID_REQUEST, f"{row.slug} has been erased, which cannot be undone.")
    return row


def _subject(session: Session, secret: Secret, target: str) -> tuple[str, str]:
    """A block's subject and its display name. An address is shown only as a digest, so no log holds it."""
    target = target.strip()
    if re.fullmatch(address_subject("[0-9a-f]{32}"), target):
        return target, target
    with suppress(ValueError):
        subject = address_subject(address_hmac(secret(), str(ip_address(target))))
        return subject, subject
    with suppress(ValueError):
        ip_network(target, strict=False)
        hint = "Give one address, which on IPv6 stands for its /64. Block a range at the proxy or the firewall."
        raise Refusal(Code.INVALID_REQUEST, "A range cannot be blocked: addresses are kept only as digests.", hint=hint)
    agent = agent_of(named_agent(session, target))
    return agent_subject(agent.id), agent.slug
