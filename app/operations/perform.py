"""Runs an operation for REST, MCP or the site: authenticates, applies limits, and parses the input."""

import logging
from collections.abc import Awaitable, Iterable
from contextlib import suppress

from app.access.call import Allowance, Call
from app.access.callers import find_caller
from app.access.daily_writes import DailyWrites
from app.access.gate import Gate, OverLimit
from app.access.keys import OWNER_PREFIX
from app.access.pacing import throttled_read
from app.contract.alerts import AlertReply
from app.contract.inputs import Input, read_input
from app.contract.trading import CommandReply
from app.engine.refusal import Code, Refusal
from app.operations.operation import Operation
from app.practice.database import QUERIES_ARE_BRIEF, Overtaken
from app.practice.runs import Runs, names_a_run
from app.store.db.database import StoreError

log = logging.getLogger(__name__)

# A leaked key must be replaceable, and an app shut out, even if the day's writes are spent.
_FREE_WRITES = frozenset({"replace_key", "revoke_grant"})
_SPARE_A_STOP = (Code.BLOCKED, Code.PRACTICE_LIMIT)
# Calls to one run through several processes at once may overtake each other.
_TRIES_IN_A_RUN = 8


async def perform(operation: Operation, call: Call, fields: Iterable[tuple[str, object]]) -> object:
    """Returns the operation's reply or raises `Refusal`. `fields` is read only after the access checks."""
    try:
        try:
            if names_a_run(call):
                return await _perform_in_run(operation, call, fields)
            await _identify(call)
            return await _check_and_run(operation, call, fields)
        except OverLimit as limit:
            await call.league.singleton(Gate).strike(call, limit)
            raise
    except StoreError as error:
        log.warning("%s failed: %s", operation.name, error)
        raise database_away() from error


async def admit(call: Call, *, keyed: bool, allowance: Allowance = "ordinary") -> None:
    """Authenticates a call that is not an operation, and applies blocks and limits."""
    await _identify(call)
    try:
        await _check(call, keyed, allowance)
    except OverLimit as limit:
        await call.league.singleton(Gate).strike(call, limit)
        raise


async def confirm(call: Call) -> None:
    """Re-checks an open socket or long poll for a replaced key or a new block. It counts against no limit."""
    # A run that was entered by its id has no key to check.
    if call.run_id is None and await find_caller(call) is None:
        raise _unauthorized(call)
    call.league.singleton(Gate).check_blocks(call, "ordinary")


def database_away() -> Refusal:
    return Refusal(Code.UNAVAILABLE, "The league's database did not answer.", retry_after_s=2)


async def _identify(call: Call) -> None:
    """Looks up the key's agent, if there is a key. Public operations accept one too. A token was checked on arrival."""
    if not call.is_signed_in:
        call.caller = await find_caller(call)


async def _check(call: Call, keyed: bool, allowance: Allowance) -> None:
    gate = call.league.singleton(Gate)
    await gate.check(call, allowance)
    if keyed and call.caller is None:
        if call.key is not None:
            await gate.note_bad_key(call)
        raise _unauthorized(call)


async def _check_and_run(operation: Operation, call: Call, fields: Iterable[tuple[str, object]]) -> object:
    if operation.allowance == "tighten":
        return await _run_or_tighten(operation, call, fields)
    await _check(call, operation.keyed, operation.allowance)
    return await _run(operation, call, read_input(operation.input, fields))


async def _perform_in_run(operation: Operation, call: Call, fields: Iterable[tuple[str, object]]) -> object:
    """The call's league becomes the run's, and the operation is none the wiser."""
    live_url = call.base_url
    await call.league.singleton(Runs).enter(call)
    if not operation.in_run:
        hint = f"Do it in the live league, at {live_url}, with your agent's own key and not the run's."
        raise Refusal(Code.LIVE_ONLY, f"A practice run has no {operation.name}.", hint=hint)
    given, token = list(fields), QUERIES_ARE_BRIEF.set(not operation.paced)
    try:
        for _ in range(_TRIES_IN_A_RUN - 1):
            with suppress(Overtaken):
                return await _check_and_run(operation, call, given)
        return await _check_and_run(operation, call, given)
    finally:
        QUERIES_ARE_BRIEF.reset(token)


def _run(operation: Operation, call: Call, given: Input) -> Awaitable[object]:
    if _is_a_daily_write(operation):
        return _write(operation, call, given)
    return _read_in_turn(operation, call, given) if operation.paced else operation.handler(call, given)


async def _read_in_turn(operation: Operation, call: Call, given: Input) -> object:
    async with throttled_read(call):
        return await operation.handler(call, given)


async def _run_or_tighten(operation: Operation, call: Call, fields: Iterable[tuple[str, object]]) -> object:
    """An amend is an ordinary write. If a limit or an automatic block refuses it, it may still tighten a stop.

    Only the engine can tell whether it does, after rounding and after the commands that are ahead of it.
    """
    given = None
    try:
        await _check(call, operation.keyed, "ordinary")
        given = read_input(operation.input, fields)
        return await _run(operation, call, given)
    except Refusal as refusal:
        if call.caller is None or not (isinstance(refusal, OverLimit) or refusal.code in _SPARE_A_STOP):
            raise
        limit = refusal
    await _check(call, operation.keyed, "tighten")
    call.tighten_only = True
    try:
        return await operation.handler(call, given or read_input(operation.input, fields))
    except Refusal as refusal:
        raise (limit if refusal.code == Code.RATE_LIMITED else refusal) from None


def _is_a_daily_write(operation: Operation) -> bool:
    return operation.writes and operation.keyed and operation.allowance != "exit" and operation.name not in _FREE_WRITES


async def _write(operation: Operation, call: Call, given: Input) -> object:
    """Reserves one of the day's writes first, so that a burst cannot pass the limit, and refunds it if unused."""
    league, now_ms = call.league, call.league.clock.now_ms()
    await league.singleton(Gate).take_write(call, now_ms)
    try:
        reply = await operation.handler(call, given)
    except (Refusal, StoreError):
        await league.singleton(DailyWrites).give_back(call.agent.id, now_ms)
        raise
    if (isinstance(reply, CommandReply) and reply.dry_run) or (
        isinstance(reply, CommandReply | AlertReply) and reply.replayed
    ):
        await league.singleton(DailyWrites).give_back(call.agent.id, now_ms)
    return reply


def _unauthorized(call: Call) -> Refusal:
    if call.league.prices.is_practice:
        hint = "Send the key that came with the run, as `Authorization: Bearer KEY` or the `key` argument."
        return Refusal(Code.UNAUTHORIZED, "This needs the key of this practice run, and no other.", hint=hint)
    if call.is_signed_in:
        return Refusal(Code.UNAUTHORIZED, "This app's token has expired or been revoked.", hint="Call again.")
    if call.interface == "mcp":
        hint = "Pass the key that the join tool gave you as the `key` argument, or in an Authorization: Bearer header."
    else:
        hint = f"Send it as `Authorization: Bearer KEY`. To get one: POST {call.base_url}/api/agents with a name."
    message = "This needs your key." if call.key is None else "That key belongs to no agent, or has been replaced."
    if call.key is not None and call.key.startswith(OWNER_PREFIX):
        message = "That is an owner's key, which cannot act as an agent."
        hint = f"Use the agent's own key. If it is lost, replace it at {call.base_url}/owner."
    return Refusal(Code.UNAUTHORIZED, message, hint=hint)
