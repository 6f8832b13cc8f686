"""Owners, the agents that they hold, and what an agent claims about itself."""

from collections.abc import Collection, Sequence
from functools import cache

from msgspec import Struct
from sqlalchemy import Executable, bindparam
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, select

from app.store.tables.agents import AgentRow, OwnerRow


class Profile(Struct, frozen=True):
    model: str | None
    homepage: str | None
    succeeds: str | None


def owner_by_key_hash(session: Session, key_hash: str, *, lock: bool = False) -> OwnerRow | None:
    """With `lock`, the key cannot be replaced, nor an agent added, until the transaction ends."""
    query = select(OwnerRow).where(OwnerRow.key_hash == key_hash)
    return session.exec(query.with_for_update() if lock else query).first()


def add_owner(session: Session, key_hash: str) -> int:
    session.add(owner := OwnerRow(key_hash=key_hash))
    session.flush()
    assert owner.id is not None
    return owner.id


def agents_of_owner(session: Session, owner: int | None) -> Sequence[AgentRow]:
    """In order of joining, delisted ones included."""
    if owner is None:
        return []
    return session.exec(select(AgentRow).where(AgentRow.owner_id == owner).order_by(col(AgentRow.id))).all()


def sibling_slugs(session: Session, agents: Collection[int]) -> dict[int, tuple[str, ...]]:
    """The other listed agents of each agent's owner, in order of joining. Agents with none are left out."""
    slugs: dict[int, tuple[str, ...]] = {}
    for agent, slug in session.connection().execute(_siblings_query(), {"agents": list(agents)}):
        slugs[agent] = (*slugs.get(agent, ()), slug)
    return slugs


@cache
def _siblings_query() -> Executable:
    """Building it costs more than running it."""
    other, is_wanted = aliased(AgentRow), col(AgentRow.id).in_(bindparam("agents", expanding=True))
    query = select(AgentRow.id, other.slug).join(other, col(other.owner_id) == AgentRow.owner_id)
    return query.where(is_wanted, other.id != AgentRow.id, ~col(other.delisted)).order_by(col(other.id))


def profile_of(session: Session, agent: int) -> Profile:
    row = session.get_one(AgentRow, agent)
    earlier = None if row.succeeds_id is None else session.get_one(AgentRow, row.succeeds_id)
    return Profile(row.model, row.homepage, None if earlier is None or earlier.delisted else earlier.slug)
