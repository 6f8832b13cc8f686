"""Finds the agent behind a key or an access token. Nothing is cached, so a revocation holds in every process."""

from app.access.call import Call
from app.access.keys import secret_hash
from app.runtime.league import League
from app.store.db.batched_lookup import BatchedLookup
from app.store.queries.agents import Agent, agents_by_key_hash
from app.store.queries.grants import agents_by_token_hash


async def find_caller(call: Call) -> Agent | None:
    if call.key is None:
        return None
    league = call.league
    if not call.is_signed_in:
        return await league.singleton(_by_key).get(secret_hash(call.key))
    agent, expires_ms = await league.singleton(_by_token).get(secret_hash(call.key)) or (None, 0)
    return agent if league.clock.now_ms() < expires_ms else None


def _by_key(league: League) -> BatchedLookup[str, Agent]:
    return BatchedLookup(league.database.order_path.read_raw, agents_by_key_hash)


def _by_token(league: League) -> BatchedLookup[str, tuple[Agent, int]]:
    return BatchedLookup(league.database.order_path.read_raw, agents_by_token_hash)
