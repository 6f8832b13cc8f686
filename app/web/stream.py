"""An agent's events over a socket. Nothing is queued for a reader: it is served from the ledger at its own pace."""

import asyncio
import logging
from contextlib import ExitStack, suppress
from urllib.parse import parse_qsl

from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.types import Message, Receive, Scope, Send

from app.access.call import Call
from app.access.connection_limits import sockets
from app.concurrency import end
from app.contract.errors import Unreadable, status_of
from app.contract.events import OpenStream
from app.contract.inputs import read_input
from app.engine.codec import encode
from app.engine.refusal import Refusal
from app.operations.perform import admit, confirm, database_away
from app.runtime.league import League
from app.runtime.ledger_waiter import LedgerWaiter
from app.store.db.database import StoreError
from app.views.events import events_after
from app.web.calls import call_of
from app.web.rest import LONGEST_STALL_S, send_refusal

log = logging.getLogger(__name__)

PATH = "/api/stream"

_EVENTS_AT_A_TIME = 100
_MOST_FRAMES_A_MINUTE = 120
_LONGEST_REASON = 123
_POLICY, _RESTARTING, _TRY_LATER = 1008, 1012, 1013


def stream_routes(league: League) -> list[BaseRoute]:
    return [WebSocketRoute(PATH, _Stream(league)), Route(PATH, _NotASocket())]


class _Stream:
    def __init__(self, league: League) -> None:
        self._league = league

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await receive()
        call: Call | None = None
        # Sending raises OSError once the client has gone, or has no room even for the closing frame.
        with ExitStack() as stack, suppress(OSError):
            try:
                call = call_of(self._league, scope, "rest")
                after = await _admit(call, scope)
                stack.enter_context(self._league.singleton(sockets).held_by(call))
            except Refusal as refusal:
                await send_refusal(_as_denial(send), refusal, call.headers if call else {})
                return
            await send({"type": "websocket.accept"})
            await _serve(call, after, receive, send)


class _NotASocket:
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        hint = "Open it with a WebSocket client, or long-poll GET /api/events."
        await send_refusal(send, Unreadable(426, "This route is a WebSocket.", hint), {"upgrade": "websocket"})


async def _admit(call: Call, scope: Scope) -> int:
    """Returns the `seq` after which to begin."""
    try:
        await admit(call, keyed=True)
        query = parse_qsl(scope["query_string"].decode(errors="replace"), keep_blank_values=True)
        after = read_input(OpenStream, query).after
        await call.league.singleton(LedgerWaiter).reached(call.agent.id, after)
    except StoreError as error:
        log.warning("Opening a socket failed: %s", error)
        raise database_away() from error
    return after


def _as_denial(send: Send) -> Send:
    async def deny(message: Message) -> None:
        await send({**message, "type": f"websocket.{message['type']}"})

    return deny


async def _serve(call: Call, after: int, receive: Receive, send: Send) -> None:
    """Runs the sender and the receiver. Each returns a close code and reason, or None if the client has gone."""
    halves = [asyncio.create_task(_send_events(call, after, send)), asyncio.create_task(_listen(receive))]
    try:
        ending = await next(asyncio.as_completed(halves))
    finally:
        await end(*halves)
    if ending is not None:
        code, reason = ending
        reason = reason.encode()[:_LONGEST_REASON].decode(errors="ignore")
        async with asyncio.timeout(1):
            await send({"type": "websocket.close", "code": code, "reason": reason})


async def _send_events(call: Call, after: int, send: Send) -> tuple[int, str]:
    league, agent = call.league, call.agent.id
    try:
        while not league.closing.is_set():
            has_events = await league.singleton(LedgerWaiter).pause(agent, after)
            events = await events_after(league, agent, after, _EVENTS_AT_A_TIME) if has_events else []
            # Checked after the read, so that a replaced key never gets an event from after its replacement.
            await confirm(call)
            async with asyncio.timeout(LONGEST_STALL_S):
                for event in events:
                    await send({"type": "websocket.send", "text": encode(event).decode()})
                    after = event.seq
    except Refusal as refusal:
        return 4000 + status_of(refusal), f"{refusal.code}: {refusal.message}"
    except TimeoutError:
        return _TRY_LATER, "You are reading too slowly. Reconnect with `after`."
    except StoreError as error:
        log.warning("Following a ledger failed: %s", error)
        return _TRY_LATER, "The league's database did not answer. Reconnect with `after`."
    return _RESTARTING, "The server is stopping. Reconnect with `after`."


async def _listen(receive: Receive) -> tuple[int, str] | None:
    """Reads and drops frames: some clients send text heartbeats, which would block the pongs if left unread."""
    loop = asyncio.get_running_loop()
    frames, until_s = 0, 0.0
    while (await receive())["type"] == "websocket.receive":
        if loop.time() > until_s:
            frames, until_s = 0, loop.time() + 60
        frames += 1
        if frames > _MOST_FRAMES_A_MINUTE:
            return _POLICY, "This socket only sends events. Commands go over REST or MCP."
    return None
