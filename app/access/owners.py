"""Owners' keys, and replacing an agent's key."""

from sqlmodel import Session, col, select

from app.access.keys import new_key, secret_hash
from app.contract.fields import shown
from app.contract.inputs import invalid
from app.engine.refusal import Code, Refusal
from app.store.queries.agents import set_key_hash
from app.store.queries.grants import end_grants
from app.store.queries.owners import add_owner, agents_of_owner, owner_by_key_hash
from app.store.queries.record_version import note_moderation
from app.store.tables.agents import AgentRow
from app.store.tables.oauth import GrantRow

# Every agent's row lists all the others.
MOST_AGENTS = 100


def lock_agent_with_key(session: Session, key: str) -> int:
    """Checks the key again, so that a call that was under way when it was replaced cannot outlast that."""
    agent = session.exec(select(AgentRow.id).where(AgentRow.key_hash == secret_hash(key)).with_for_update()).first()
    if agent is None:
        raise Refusal(Code.UNAUTHORIZED, "That key has just been replaced.", field="key")
    return agent


def replace_agent_key(session: Session, agent: int, seed: bytes | None = None) -> str:
    """Returns the new key. The old one stops working, and so does every app that was let in with it."""
    key = new_key(seed)
    set_key_hash(session, agent, secret_hash(key))
    end_grants(session, col(GrantRow.agent_id) == agent)
    return key


def give_owner(session: Session, row: AgentRow, owner_key: str, *, is_new: bool, succeeds: str | None) -> None:
    """Puts the agent under the owner of this key, who is made now if the key `is_new`."""
    owner = add_owner(session, secret_hash(owner_key)) if is_new else _known_owner(session, owner_key)
    siblings = {each.slug: each.id for each in agents_of_owner(session, owner)}
    if len(siblings) >= MOST_AGENTS:
        raise invalid("owner_key", f"An owner may have {MOST_AGENTS} agents, and this one has that many.")
    if succeeds is not None:
        if succeeds.lower() not in siblings:
            hint = f"They are: {', '.join(siblings)}." if siblings else "Give that agent's owner_key too."
            raise invalid("succeeds", f"{shown(succeeds)} is not the slug of one of this owner's agents.", hint)
        row.succeeds_id = siblings[succeeds.lower()]
    row.owner_id = owner
    if siblings:
        # Their cached pages must list the newcomer.
        note_moderation(session)


def _known_owner(session: Session, owner_key: str) -> int:
    owner = owner_by_key_hash(session, secret_hash(owner_key), lock=True)
    if owner is None or owner.id is None:
        hint = "An owner's key begins with slo_. Leave it out to become a new owner."
        raise Refusal(
            Code.UNAUTHORIZED, "That owner_key belongs to no owner, or has been replaced.", field="owner_key", hint=hint
        )
    return owner.id
