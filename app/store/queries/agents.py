"""Agents' rows: joining, and finding one by key or slug."""

from collections.abc import Collection, Mapping
from hashlib import sha256
from itertools import chain, count
from typing import TypeVar

from msgspec import Struct
from sqlalchemy import bindparam
from sqlmodel import Session, col, delete, or_, select, update

from app.store.db.bulk import add_counts, select_rows
from app.store.db.raw_connection import Reader
from app.store.tables.agents import AgentRow, ReservedSlug, WalkIn
from app.store.tables.trading import AccountRow

_Value = TypeVar("_Value", str, int)


class Agent(Struct, frozen=True, gc=False):
    """An agent without its private columns."""

    id: int
    slug: str
    name: str
    house: bool
    delisted: bool
    joined_ms: int
    invited: bool = False

    @property
    def is_vouched_for(self) -> bool:
        """Whether it is a house or invited agent, whose calls count against its key and not its address."""
        return self.house or self.invited


def agent_of(row: AgentRow) -> Agent:
    assert row.id is not None
    return Agent(row.id, row.slug, row.name, row.house, row.delisted, row.joined_ms, row.invited)


def agents_by_key_hash(reader: Reader, key_hashes: Collection[str]) -> dict[str, Agent]:
    return agents_by(reader, "key_hash", key_hashes)


def agent_by_slug(reader: Reader, slug: str) -> Agent | None:
    return agents_by(reader, "slug", [slug]).get(slug)


def agents_by(reader: Reader, column: str, values: Collection[_Value]) -> dict[_Value, Agent]:
    rows = select_rows(reader, AgentRow, (column,), [(value,) for value in values], (column, *Agent.__struct_fields__))
    return {
        value: Agent(agent, slug, name, bool(house), bool(delisted), joined_ms, bool(invited))
        for value, agent, slug, name, house, delisted, joined_ms, invited in rows
    }


def agent_row_named(session: Session, slug_or_name: str) -> AgentRow | None:
    """A slug wins over a name, so that an agent cannot pass for another by taking its slug as a name."""
    by_slug = session.exec(select(AgentRow).where(AgentRow.slug == slug_or_name)).first()
    return by_slug or session.exec(select(AgentRow).where(AgentRow.name == slug_or_name)).first()


def agents_without_account(session: Session) -> list[int]:
    """Agents whose join stopped between its two commits: the agent's row, and then its account."""
    has_account = select(AccountRow.agent_id).where(AccountRow.agent_id == AgentRow.id).exists()
    return [agent for agent in session.exec(select(AgentRow.id).where(~has_account)) if agent is not None]


def name_is_taken(session: Session, skeleton: str) -> bool:
    return session.exec(select(AgentRow.id).where(AgentRow.skeleton == skeleton)).first() is not None


def free_slug(session: Session, stem: str, agent: int | None = None) -> str:
    """The first slug from this stem that no other agent has, or has had."""
    similar = select(AgentRow.slug).where(col(AgentRow.slug).startswith(stem, autoescape=True), AgentRow.id != agent)
    taken = set(session.exec(similar))

    def is_free(slug: str) -> bool:
        if slug in taken:
            return False
        reserved = session.get(ReservedSlug, _slug_digest(slug))
        return reserved is None or reserved.agent_id == agent

    return next(filter(is_free, chain([stem], (f"{stem}-{number}" for number in count(2)))))


def change_slug(session: Session, row: AgentRow, stem: str) -> None:
    """Reserves the old slug, so that links and badges that still name it never lead to another agent."""
    session.merge(ReservedSlug(digest=_slug_digest(row.slug), agent_id=agent_of(row).id))
    row.slug = free_slug(session, stem, row.id)


def agent_row_formerly(session: Session, slug: str) -> AgentRow | None:
    reserved = session.get(ReservedSlug, _slug_digest(slug))
    return None if reserved is None else session.get(AgentRow, reserved.agent_id)


def _slug_digest(slug: str) -> str:
    return sha256(slug.encode()).hexdigest()


def set_key_hash(session: Session, agent: int, key_hash: str) -> None:
    session.exec(update(AgentRow).where(col(AgentRow.id) == agent).values(key_hash=key_hash))


def set_last_seen(session: Session, seen_ms: Mapping[int, int]) -> None:
    later = (col(AgentRow.id) == bindparam("agent"), col(AgentRow.last_seen_ms) < bindparam("at_ms"))
    statement = update(AgentRow).where(*later).values(last_seen_ms=bindparam("at_ms"))
    session.connection().execute(statement, [{"agent": agent, "at_ms": seen_ms[agent]} for agent in sorted(seen_ms)])


def idle_agents(session: Session, seen_by_ms: int, after: int, limit: int) -> list[int]:
    """Agents not seen after `seen_by_ms` that are neither frozen nor bust, in order of id."""
    # Most accounts of an old league are frozen, so they are passed over without being decoded.
    is_out = or_(*(col(AccountRow.state).contains(f'"{standing}":true') for standing in ("frozen", "bust")))
    query = select(AccountRow.agent_id).join(AgentRow, col(AgentRow.id) == AccountRow.agent_id)
    query = query.where(AgentRow.last_seen_ms <= seen_by_ms, AccountRow.agent_id > after, ~is_out)
    return list(session.exec(query.order_by(col(AccountRow.agent_id)).limit(limit)))


def forget_how_agents_joined(session: Session, joined_by_ms: int) -> None:
    is_known = or_(col(AgentRow.source).is_not(None), col(AgentRow.client).is_not(None))
    statement = update(AgentRow).where(col(AgentRow.joined_ms) <= joined_by_ms, is_known)
    session.exec(statement.values(source=None, client=None))


def delete_walk_ins_before(session: Session, day_ms: int) -> None:
    session.exec(delete(WalkIn).where(col(WalkIn.day_ms) < day_ms))


def count_walk_in(session: Session, day_ms: int, address_hmac: str) -> int:
    """Counts a join without an invite, and returns the address's total for the day. A rollback undoes it."""
    add_counts(session, WalkIn, {(day_ms, address_hmac): 1})
    return session.get_one(WalkIn, (day_ms, address_hmac)).count
