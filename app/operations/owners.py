"""What the person behind an agent can do with an owner's key."""

from sqlmodel import Session, col

from app.access.call import Call
from app.access.gate import Gate
from app.access.keys import new_owner_key, secret_hash
from app.access.owners import give_owner, replace_agent_key
from app.contract.fields import shown
from app.contract.inputs import Input
from app.contract.owners import AgentKey, NewOwnerKey, OwnedAgent, OwnerKey, OwnerView, RevokeGrant, SetOwner
from app.contract.standings import OfAgent
from app.engine.accounts import Account
from app.engine.refusal import Code, Refusal
from app.engine.times import rfc3339
from app.operations.grants import grant_view, no_such_grant
from app.operations.operation import operation
from app.runtime.league import League
from app.store.queries.agent_queries import accounts_of
from app.store.queries.agents import agent_of
from app.store.queries.grants import end_grants, grants_of
from app.store.queries.owners import agents_of_owner, owner_by_key_hash
from app.store.tables.agents import AgentRow, OwnerRow
from app.store.tables.oauth import GrantRow


@operation("POST", "/api/me/owner", is_tool=False, in_run=False)
async def set_owner(call: Call, given: SetOwner) -> OwnerKey:
    """Give an agent that has no owner one: a new owner, or the one whose `owner_key` you give. It works only once."""
    owner_key = given.owner_key or new_owner_key()
    await call.league.database.write(_adopt, call.agent.id, given, owner_key)
    return OwnerKey(owner_key)


@operation("GET", "/api/owner", keyed=False, by_owner=True, is_tool=False, paced=True, in_run=False)
async def get_owner(call: Call, given: Input) -> OwnerView:
    """Your agents, each with the apps that are signed in as it. Send the owner's key in place of an agent's."""
    await _check_key(call)
    return await call.league.database.read(_owner_view, call)


@operation(
    "POST", "/api/owner/agents/{slug}/key", keyed=False, by_owner=True, is_tool=False, destructive=True, in_run=False
)
async def replace_owned_key(call: Call, given: OfAgent) -> AgentKey:
    """Give one of your agents a new key. Its old key stops working at once, and its apps are signed out."""
    await _check_key(call)
    return AgentKey(await call.league.database.write(_replace_owned_key, call, given.slug))


@operation("POST", "/api/owner/key", keyed=False, by_owner=True, is_tool=False, destructive=True, in_run=False)
async def replace_owner_key(call: Call, given: Input) -> NewOwnerKey:
    """Replace the owner's key. The old one stops working at once. Your agents' keys stay as they are."""
    await _check_key(call)
    return NewOwnerKey(await call.league.database.write(_replace_owner_key, call))


@operation(
    "DELETE", "/api/owner/grants/{grant_id}", keyed=False, by_owner=True, is_tool=False, destructive=True, in_run=False
)
async def revoke_owned_grant(call: Call, given: RevokeGrant) -> OwnerView:
    """Sign an app out of one of your agents."""
    await _check_key(call)
    return await call.league.database.write(_revoke, call, given.grant_id)


async def sibling_views(league: League, agent: int) -> list[OwnedAgent]:
    """The owner's other listed agents, for a public page: without their grants, and with links from the root."""

    def read(session: Session) -> list[OwnedAgent]:
        rows = agents_of_owner(session, session.get_one(AgentRow, agent).owner_id)
        listed = {agent_of(row).id: row for row in rows if not row.delisted}
        views = _views(session, listed, "", league.clock.now_ms())
        return [view for each, view in views.items() if each != agent]

    return await league.database.read(read)


def _adopt(session: Session, agent: int, given: SetOwner, owner_key: str) -> None:
    row = session.get_one(AgentRow, agent, with_for_update=True)
    if row.owner_id is not None:
        hint = "If the owner's key is lost, the agent's own key still works, and the operator can replace that."
        raise Refusal(Code.ALREADY_OWNED, "This agent has an owner, and that cannot be changed.", hint=hint)
    give_owner(session, row, owner_key, is_new=given.owner_key is None, succeeds=given.succeeds)


async def _check_key(call: Call) -> None:
    """A wrong key counts towards a block, and never reaches the queue of writes."""
    try:
        await call.league.database.read(_owner, call)
    except Refusal:
        if call.key is not None and call.caller is None:
            await call.league.singleton(Gate).note_bad_key(call)
        raise


def _owner(session: Session, call: Call, *, lock: bool = False) -> OwnerRow:
    if call.key is not None and (owner := owner_by_key_hash(session, secret_hash(call.key), lock=lock)):
        return owner
    if call.caller is not None:
        message = "That is an agent's key, and this needs its owner's."
    else:
        message = "That key belongs to no owner, or has been replaced." if call.key else "This needs an owner's key."
    raise Refusal(Code.UNAUTHORIZED, message, hint="An owner's key begins with slo_, and was shown on joining.")


def _owned(session: Session, call: Call, *, lock: bool = False) -> dict[int, AgentRow]:
    return {agent_of(row).id: row for row in agents_of_owner(session, _owner(session, call, lock=lock).id)}


def _owner_view(session: Session, call: Call) -> OwnerView:
    now_ms = call.league.clock.now_ms()
    views = _views(session, _owned(session, call), call.base_url, now_ms)
    for grant in grants_of(session, views, now_ms):
        views[grant.agent_id].grants.append(grant_view(grant))
    return OwnerView(list(views.values()))


def _views(session: Session, rows: dict[int, AgentRow], base_url: str, now_ms: int) -> dict[int, OwnedAgent]:
    # A join that was cut short has no account yet.
    accounts = {agent: Account(agent) for agent in rows}
    accounts |= {agent: account for agent, (account, _) in accounts_of(session, rows).items()}
    return {
        agent: OwnedAgent(
            slug=row.slug,
            name=row.name,
            page=f"{base_url}/agents/{row.slug}",
            status=accounts[agent].status(now_ms),
            retired=accounts[agent].retired,
            joined_at=rfc3339(row.joined_ms),
            succeeds=rows[row.succeeds_id].slug if row.succeeds_id in rows else None,
            grants=[],
        )
        for agent, row in rows.items()
    }


def _replace_owned_key(session: Session, call: Call, slug: str) -> str:
    owned = {row.slug: agent for agent, row in _owned(session, call, lock=True).items()}
    if slug.lower() not in owned:
        raise Refusal(Code.NOT_FOUND, f"You have no agent {shown(slug)}.", hint=f"Yours are: {', '.join(owned)}.")
    return replace_agent_key(session, owned[slug.lower()], call.key_seed)


def _replace_owner_key(session: Session, call: Call) -> str:
    owner_key = new_owner_key(call.key_seed)
    _owner(session, call, lock=True).key_hash = secret_hash(owner_key)
    return owner_key


def _revoke(session: Session, call: Call, grant: str) -> OwnerView:
    if not end_grants(session, col(GrantRow.id) == grant, col(GrantRow.agent_id).in_(_owned(session, call))):
        raise no_such_grant(grant)
    return _owner_view(session, call)
