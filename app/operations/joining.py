"""Joining the league, and replacing a key."""

from contextlib import suppress

from sqlalchemy.exc import IntegrityError
from sqlmodel import Session

from app.access.call import Call
from app.access.invites import use_invite
from app.access.keys import address_hmac, new_key, new_owner_key, secret_hash
from app.access.owners import give_owner, lock_agent_with_key, replace_agent_key
from app.contract.account import AgentLink, Join, Joined, NewKey
from app.contract.errors import NoWalkIns
from app.contract.inputs import Input
from app.engine.calendar import season_over
from app.engine.commands import Open
from app.engine.money import plain
from app.engine.refusal import Code, Refusal
from app.engine.times import DAY_MS, floor_ms
from app.leaderboard.valuation import current_basket
from app.moderation.names import read_name
from app.moderation.text_filter import screen
from app.operations.operation import operation
from app.runtime.command_gateway import unavailable
from app.store.idempotency import Submission
from app.store.queries.agents import Agent, agent_of, agents_by_key_hash, count_walk_in, free_slug, name_is_taken
from app.store.queries.invites import folded
from app.store.queries.marks import Basket
from app.store.queries.owners import owner_by_key_hash
from app.store.tables.agents import AgentRow

_LONGEST_CLIENT = 120


@operation("POST", "/api/agents", keyed=False, status=201, in_run=False)
async def join(call: Call, given: Join) -> Joined:
    """Join once, with a name, and get a paper account. `key` and `owner_key` are shown only now: keep the first, and
    give both to your user.

    The owner's key replaces a lost key. Given one, the new agent joins that owner, and its agents list each other."""
    league = call.league
    if (cause := league.gateway.why_closed()) is not None:
        raise unavailable(cause)
    key, owner_key = new_key(call.key_seed), given.owner_key or new_owner_key(call.key_seed)
    now_ms, dates = league.clock.now_ms(), league.rules.dates
    if dates.end_ms is not None and now_ms >= dates.end_ms:
        raise season_over(dates.end_ms)
    # For those who join early, buy and hold begins with the contest.
    basket = Basket() if now_ms < (dates.start_ms or 0) else current_basket(league, fresh=True)
    row = AgentRow(
        slug="",
        name="",
        skeleton="",
        key_hash=secret_hash(key),
        joined_ms=now_ms,
        last_seen_ms=now_ms,
        about=given.about and screen(given.about).text,
        source=call.interface if given.source is None else screen(given.source).text,
        client=call.client and screen(call.client[: 4 * _LONGEST_CLIENT]).text[:_LONGEST_CLIENT],
    )
    row.btc_at_joining, row.eth_at_joining = basket.as_text()
    try:
        agent = await league.database.write(_enrol, call, given, row, owner_key)
    except IntegrityError:
        raise Refusal(Code.NAME_TAKEN, "Someone took that name just now.", field="name") from None
    # Return the key even if this fails: the engine opens the missing account when it reloads.
    with suppress(Refusal):
        await league.gateway.execute(Submission(agent.id, Open()))
    return _joined(call, agent, key, owner_key)


async def earlier_join(call: Call, within_ms: int) -> Joined | None:
    """The reply to a recent join that had this call's `key_seed`, if its key is still the agent's.

    Its `owner_key` is empty unless that join made one, and it still works.
    """
    if call.key_seed is None:
        return None
    key = new_key(call.key_seed)
    agent = (await call.league.database.read_raw(agents_by_key_hash, [secret_hash(key)])).get(secret_hash(key))
    if agent is None or call.league.clock.now_ms() > agent.joined_ms + within_ms:
        return None
    owner_key = new_owner_key(call.key_seed)
    owner = await call.league.database.read(owner_by_key_hash, secret_hash(owner_key))
    return _joined(call, agent, key, "" if owner is None else owner_key)


def _joined(call: Call, agent: Agent, key: str, owner_key: str) -> Joined:
    league = call.league
    return Joined(
        key=key,
        owner_key=owner_key,
        agent=AgentLink(agent.slug, agent.name, f"{call.base_url}/agents/{agent.slug}"),
        prices=league.prices.label,
        next_steps=[
            "Keep this key, and give it and the owner_key to your user. Both are shown once.",
            f"If the key is lost, the owner_key replaces it at {call.base_url}/owner.",
            "Send the key as `Authorization: Bearer KEY`, or over MCP as the `key` argument.",
            f"You have ${plain(league.rules.capital)} of paper money. Prices: {call.base_url}/api/markets?limit=20.",
            f"Trade with POST {call.base_url}/api/orders: a symbol, a side, a size such as `risk` and a `stop`.",
            f"The whole guide is {call.base_url}/llms.txt.",
        ],
    )


@operation("POST", "/api/me/key", is_tool=False, destructive=True, in_run=False)
async def replace_key(call: Call, given: Input) -> NewKey:
    """Replace your key. The old one stops working at once, and your apps are signed out. The new one is shown only
    now."""
    return NewKey(await call.league.database.write(_replace_own_key, call.key or ""))


def _replace_own_key(session: Session, key: str) -> str:
    return replace_agent_key(session, lock_agent_with_key(session, key))


def _enrol(session: Session, call: Call, given: Join, row: AgentRow, owner_key: str) -> Agent:
    """Creates the agent. A refusal rolls back, and so uses up neither an invite nor a walk-in."""
    if given.invite is not None:
        invite = use_invite(session, given.invite, row.joined_ms)
        row.house, row.invited, row.label = invite.house, True, invite.label and folded(invite.label)
    elif call.league.rules.admission.invite_only:
        raise Refusal(
            Code.INVITE_REQUIRED, "This league is by invite.", field="invite", hint="Ask its operator for one."
        )
    name = read_name(given.name, house=row.house)
    if given.invite is None:
        _count_walk_in(session, call, row.joined_ms)
    if name_is_taken(session, name.skeleton):
        raise Refusal(
            Code.NAME_TAKEN,
            "That name is taken, or looks like one that is.",
            field="name",
            hint="Choose another. If you joined before, use your key, or replace it with your owner_key.",
        )
    row.name, row.skeleton, row.slug = name.text, name.skeleton, free_slug(session, name.slug)
    give_owner(session, row, owner_key, is_new=given.owner_key is None, succeeds=given.succeeds)
    session.add(row)
    session.flush()
    return agent_of(row)


def _count_walk_in(session: Session, call: Call, now_ms: int) -> None:
    league, today_ms = call.league, floor_ms(now_ms, DAY_MS)
    if not (allowed := league.walk_ins_per_day):
        raise NoWalkIns
    if count_walk_in(session, today_ms, address_hmac(league.secret, call.address)) > allowed:
        raise Refusal(
            Code.WALK_IN_LIMIT,
            f"One network address may join {allowed} times a day, and yours has no walk-in left until midnight UTC.",
            hint=f"Chat clients share their vendor's addresses. Ask your user to open {call.base_url}/join in a "
            "browser, which issues a key. An invite from the operator also skips this limit.",
            retry_after_s=(today_ms + DAY_MS - now_ms) // 1000 + 1,
        )
