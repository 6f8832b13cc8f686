"""The one way into an operation, for REST, MCP and the site alike."""

import logging
from collections.abc import Iterable

from app.contract.inputs import read_input
from app.engine.refusal import Code, Refusal
from app.operations.keys import secret_hash
from app.operations.league import League
from app.operations.operation import Call, Operation
from app.operations.presence import Presence
from app.store.agents import Agent, agents_by_key_hash
from app.store.coalesce import Lookup
from app.store.database import StoreError

log = logging.getLogger(__name__)


async def perform(operation: Operation, call: Call, fields: Iterable[tuple[str, object]]) -> object:
    """Returns the operation's reply or raises `Refusal`. `fields` is read only once the caller has been let in."""
    try:
        await admit(call, keyed=operation.keyed)
        return await operation.handler(call, read_input(operation.input, fields))
    except StoreError as error:
        log.warning("%s failed: %s", operation.name, error)
        raise Refusal(Code.UNAVAILABLE, "The league's database did not answer.", retry_after_s=2) from error


async def admit(call: Call, *, keyed: bool) -> None:
    """Finds whose key the call carries. A public operation takes a good key too, as a sign of life."""
    if call.key is not None:
        call.caller = await call.league.part(_agents_by_key).get(secret_hash(call.key))
    if call.caller is not None:
        call.league.part(Presence).note(call.caller.id)
    elif keyed:
        raise _unauthorized(call)


def _agents_by_key(league: League) -> Lookup[str, Agent]:
    return Lookup(league.database, agents_by_key_hash)


def _unauthorized(call: Call) -> Refusal:
    if call.door == "mcp":
        hint = "Pass the key that the join tool gave you as the `key` argument, or in an Authorization: Bearer header."
    else:
        hint = f"Send it as `Authorization: Bearer KEY`. To get one: POST {call.base_url}/api/agents with a name."
    message = "This needs your key." if call.key is None else "That key belongs to no agent, or has been replaced."
    return Refusal(Code.UNAUTHORIZED, message, hint=hint)
