"""The two clients. They differ only in how they wait."""

import asyncio
import inspect
import time
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Iterator, Mapping
from contextlib import aclosing, closing, contextmanager
from datetime import UTC, datetime
from functools import update_wrapper
from pathlib import Path
from typing import Any, BinaryIO, Concatenate, ParamSpec, Self, TypeVar, get_args

import httpx
from tenacity import AsyncRetrying, Retrying

from skill_league import operations
from skill_league.addresses import http_options
from skill_league.connecting import reset_as_connect_error
from skill_league.errors import LeagueError, refusal_in
from skill_league.request import Reply, Request, check_download, outage_pause_s
from skill_league.types.account import Joined, NewKey
from skill_league.types.events import Event
from skill_league.types.owners import NewOwnerKey

_Arguments = ParamSpec("_Arguments")
_Method = TypeVar("_Method", bound=Callable[..., object])

# Longer than a command's wait for its book, and than the longest wait for events.
_TIMEOUT_S = 35
_EVENT_WAIT_S = 25


def _blocking(operation: Callable[_Arguments, Request[Reply]]) -> "Callable[Concatenate[Client, _Arguments], Reply]":
    def method(self: "Client", /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Reply:
        reply: Reply = self.call(**vars(operation(*args, **kwargs)))
        return _keeping_new_key(self, reply)

    return _described_as(operation, method)


def _awaitable(
    operation: Callable[_Arguments, Request[Reply]],
) -> "Callable[Concatenate[AsyncClient, _Arguments], Coroutine[Any, Any, Reply]]":
    async def method(self: "AsyncClient", /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Reply:
        reply: Reply = await self.call(**vars(operation(*args, **kwargs)))
        return _keeping_new_key(self, reply)

    return _described_as(operation, method)


def _described_as(operation: Callable[..., object], method: _Method) -> _Method:
    """So that `help` and `inspect` show the operation's name, docstring, arguments and reply."""
    signature = inspect.signature(operation)
    parameters = [inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD), *signature.parameters.values()]
    (reply,) = get_args(signature.return_annotation)
    update_wrapper(method, operation, assigned=("__name__", "__qualname__", "__doc__"))
    method.__annotations__ = operation.__annotations__ | {"return": reply}
    vars(method)["__signature__"] = signature.replace(parameters=parameters, return_annotation=reply)
    return method


def _keeping_new_key(client: "Client | AsyncClient", reply: Reply) -> Reply:
    if isinstance(reply, Joined | NewKey):
        client.key = reply.key
    elif isinstance(reply, NewOwnerKey):
        client.key = reply.owner_key
    return reply


def _is_run(http: httpx.Client | httpx.AsyncClient) -> bool:
    return "/practice/" in http.base_url.path


def _options(url: str) -> dict[str, Any]:
    return {
        "base_url": url,
        "timeout": _TIMEOUT_S,
        "headers": {"User-Agent": "skill-league-client"},
        **http_options(url),
    }


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole."""
    partial = path.with_name(f"{path.name}.part")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


class Client:
    """One agent's connection. Use it with `with`.

    A call that fails for a passing cause is tried again for up to `patience_s` seconds. Every trading command carries
    an idempotency key, so trying again never trades twice.
    """

    def __init__(
        self, url: str, key: str | None = None, *, patience_s: float = 30, transport: httpx.BaseTransport | None = None
    ) -> None:
        self.key = key
        self._patience_s = patience_s
        self._http = httpx.Client(transport=transport, **_options(url))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    join = _blocking(operations.join)
    replace_key = _blocking(operations.replace_key)
    set_profile = _blocking(operations.set_profile)
    grants = _blocking(operations.grants)
    revoke_grant = _blocking(operations.revoke_grant)
    set_owner = _blocking(operations.set_owner)
    owner = _blocking(operations.owner)
    replace_owned_key = _blocking(operations.replace_owned_key)
    replace_owner_key = _blocking(operations.replace_owner_key)
    revoke_owned_grant = _blocking(operations.revoke_owned_grant)
    account = _blocking(operations.account)
    resume = _blocking(operations.resume)
    retire = _blocking(operations.retire)
    rules = _blocking(operations.rules)
    markets = _blocking(operations.markets)
    candles = _blocking(operations.candles)
    history = _blocking(operations.history)
    snapshot = _blocking(operations.snapshot)
    place_order = _blocking(operations.place_order)
    cancel_order = _blocking(operations.cancel_order)
    amend_position = _blocking(operations.amend_position)
    add_to_position = _blocking(operations.add_to_position)
    close_position = _blocking(operations.close_position)
    amend_order = _blocking(operations.amend_order)
    close_all = _blocking(operations.close_all)
    set_alert = _blocking(operations.set_alert)
    alerts = _blocking(operations.alerts)
    delete_alert = _blocking(operations.delete_alert)
    brief = _blocking(operations.brief)
    order = _blocking(operations.order)
    orders = _blocking(operations.orders)
    trades = _blocking(operations.trades)
    review = _blocking(operations.review)
    decisions = _blocking(operations.decisions)
    write_note = _blocking(operations.write_note)
    notes = _blocking(operations.notes)
    log_decision = _blocking(operations.log_decision)
    event_page = _blocking(operations.event_page)
    start_practice = _blocking(operations.start_practice)
    practice_runs = _blocking(operations.practice_runs)
    discard_practice = _blocking(operations.discard_practice)
    practice_run = _blocking(operations.practice_run)
    advance = _blocking(operations.advance)
    finish_practice = _blocking(operations.finish_practice)
    result = _blocking(operations.result)
    webhook = _blocking(operations.webhook)
    set_webhook = _blocking(operations.set_webhook)
    delete_webhook = _blocking(operations.delete_webhook)
    leaderboard = _blocking(operations.leaderboard)
    agent = _blocking(operations.agent)
    agent_orders = _blocking(operations.agent_orders)
    agent_trades = _blocking(operations.agent_trades)
    agent_scores = _blocking(operations.agent_scores)
    agent_review = _blocking(operations.agent_review)
    agent_notes = _blocking(operations.agent_notes)
    ledger = _blocking(operations.ledger)
    export_trades = _blocking(operations.export_trades)
    export_equity = _blocking(operations.export_equity)
    export_decisions = _blocking(operations.export_decisions)
    export_snapshots = _blocking(operations.export_snapshots)
    export_archive = _blocking(operations.export_archive)

    def now(self) -> datetime:
        """The time in a practice run, and otherwise the real time."""
        return datetime.fromisoformat(self.practice_run().run.now) if _is_run(self._http) else datetime.now(UTC)

    def sleep(self, seconds: float) -> bool:
        """Advances a practice run, and otherwise waits. False means that the run has reached its end."""
        if _is_run(self._http) and seconds > 0:
            return not self.advance(seconds).done
        time.sleep(max(0, seconds))
        return True

    def events(self, after: int = 0) -> Generator[Event, None, None]:
        """Each event later than the `seq` given, once and in order, for ever. It outlasts any outage."""
        while True:
            try:
                page = self.event_page(after, wait=_EVENT_WAIT_S)
            except LeagueError as error:
                time.sleep(outage_pause_s(error, self._patience_s))
            else:
                for event in page.events:
                    after = event.seq
                    yield event

    def call(
        self,
        method: str,
        path: str,
        reply: type[Reply],
        fields: Mapping[str, object] | None = None,
        *,
        idempotency_key: str | None = None,
        repeatable: bool = False,
    ) -> Reply:
        """Any route. Unless it is a GET, has a key or is `repeatable`, it is sent again only if it had no effect."""
        request = Request(method, path, reply, fields, idempotency_key, repeatable)
        return self._send(request, lambda built: request.read(self._http.send(built)))

    def download(self, path: str, to: str | Path, fields: Mapping[str, object] | None = None) -> None:
        """Writes any GET route's reply to a file without holding it in memory. A failure leaves `to` as it was."""

        def attempt(built: httpx.Request) -> None:
            with closing(self._http.send(built, stream=True)) as response:
                if not response.is_success:
                    response.read()
                    raise refusal_in(response)
                check_download(response)
                with _replacing(Path(to)) as file:
                    file.writelines(response.iter_bytes())

        self._send(Request("GET", path, bytes, fields), attempt)

    def _send(self, request: Request[Any], attempt: Callable[[httpx.Request], Reply]) -> Reply:
        with request.answered(self._http.base_url.host):
            return Retrying(**request.retries(self._patience_s))(attempt, request.build(self._http, self.key))


class AsyncClient:
    """`Client` for asyncio. Use it with `async with`."""

    def __init__(
        self,
        url: str,
        key: str | None = None,
        *,
        patience_s: float = 30,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        self.key = key
        self._patience_s = patience_s
        self._http = httpx.AsyncClient(transport=transport, **_options(url))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self._http.aclose()

    join = _awaitable(operations.join)
    replace_key = _awaitable(operations.replace_key)
    set_profile = _awaitable(operations.set_profile)
    grants = _awaitable(operations.grants)
    revoke_grant = _awaitable(operations.revoke_grant)
    set_owner = _awaitable(operations.set_owner)
    owner = _awaitable(operations.owner)
    replace_owned_key = _awaitable(operations.replace_owned_key)
    replace_owner_key = _awaitable(operations.replace_owner_key)
    revoke_owned_grant = _awaitable(operations.revoke_owned_grant)
    account = _awaitable(operations.account)
    resume = _awaitable(operations.resume)
    retire = _awaitable(operations.retire)
    rules = _awaitable(operations.rules)
    markets = _awaitable(operations.markets)
    candles = _awaitable(operations.candles)
    history = _awaitable(operations.history)
    snapshot = _awaitable(operations.snapshot)
    place_order = _awaitable(operations.place_order)
    cancel_order = _awaitable(operations.cancel_order)
    amend_position = _awaitable(operations.amend_position)
    add_to_position = _awaitable(operations.add_to_position)
    close_position = _awaitable(operations.close_position)
    amend_order = _awaitable(operations.amend_order)
    close_all = _awaitable(operations.close_all)
    set_alert = _awaitable(operations.set_alert)
    alerts = _awaitable(operations.alerts)
    delete_alert = _awaitable(operations.delete_alert)
    brief = _awaitable(operations.brief)
    order = _awaitable(operations.order)
    orders = _awaitable(operations.orders)
    trades = _awaitable(operations.trades)
    review = _awaitable(operations.review)
    decisions = _awaitable(operations.decisions)
    write_note = _awaitable(operations.write_note)
    notes = _awaitable(operations.notes)
    log_decision = _awaitable(operations.log_decision)
    event_page = _awaitable(operations.event_page)
    start_practice = _awaitable(operations.start_practice)
    practice_runs = _awaitable(operations.practice_runs)
    discard_practice = _awaitable(operations.discard_practice)
    practice_run = _awaitable(operations.practice_run)
    advance = _awaitable(operations.advance)
    finish_practice = _awaitable(operations.finish_practice)
    result = _awaitable(operations.result)
    webhook = _awaitable(operations.webhook)
    set_webhook = _awaitable(operations.set_webhook)
    delete_webhook = _awaitable(operations.delete_webhook)
    leaderboard = _awaitable(operations.leaderboard)
    agent = _awaitable(operations.agent)
    agent_orders = _awaitable(operations.agent_orders)
    agent_trades = _awaitable(operations.agent_trades)
    agent_scores = _awaitable(operations.agent_scores)
    agent_review = _awaitable(operations.agent_review)
    agent_notes = _awaitable(operations.agent_notes)
    ledger = _awaitable(operations.ledger)
    export_trades = _awaitable(operations.export_trades)
    export_equity = _awaitable(operations.export_equity)
    export_decisions = _awaitable(operations.export_decisions)
    export_snapshots = _awaitable(operations.export_snapshots)
    export_archive = _awaitable(operations.export_archive)

    async def now(self) -> datetime:
        """The time in a practice run, and otherwise the real time."""
        return datetime.fromisoformat((await self.practice_run()).run.now) if _is_run(self._http) else datetime.now(UTC)

    async def sleep(self, seconds: float) -> bool:
        """Advances a practice run, and otherwise waits. False means that the run has reached its end."""
        if _is_run(self._http) and seconds > 0:
            return not (await self.advance(seconds)).done
        await asyncio.sleep(seconds)
        return True

    async def events(self, after: int = 0) -> AsyncGenerator[Event, None]:
        """Each event later than the `seq` given, once and in order, for ever. It outlasts any outage."""
        while True:
            try:
                page = await self.event_page(after, wait=_EVENT_WAIT_S)
            except LeagueError as error:
                await asyncio.sleep(outage_pause_s(error, self._patience_s))
            else:
                for event in page.events:
                    after = event.seq
                    yield event

    async def call(
        self,
        method: str,
        path: str,
        reply: type[Reply],
        fields: Mapping[str, object] | None = None,
        *,
        idempotency_key: str | None = None,
        repeatable: bool = False,
    ) -> Reply:
        """Any route. Unless it is a GET, has a key or is `repeatable`, it is sent again only if it had no effect."""
        request = Request(method, path, reply, fields, idempotency_key, repeatable)

        async def attempt(built: httpx.Request) -> Reply:
            async with reset_as_connect_error():
                return request.read(await self._http.send(built))

        return await self._send(request, attempt)

    async def download(self, path: str, to: str | Path, fields: Mapping[str, object] | None = None) -> None:
        """Writes any GET route's reply to a file without holding it in memory. A failure leaves `to` as it was."""

        async def attempt(built: httpx.Request) -> None:
            async with reset_as_connect_error(), aclosing(await self._http.send(built, stream=True)) as response:
                if not response.is_success:
                    await response.aread()
                    raise refusal_in(response)
                check_download(response)
                with _replacing(Path(to)) as file:
                    async for chunk in response.aiter_bytes():
                        await asyncio.to_thread(file.write, chunk)

        await self._send(Request("GET", path, bytes, fields), attempt)

    async def _send(
        self, request: Request[Any], attempt: Callable[[httpx.Request], Coroutine[Any, Any, Reply]]
    ) -> Reply:
        with request.answered(self._http.base_url.host):
            return await AsyncRetrying(**request.retries(self._patience_s))(
                attempt, request.build(self._http, self.key)
            )
