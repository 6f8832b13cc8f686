"""A typed client for a league's public API."""

import asyncio
import random
import secrets
from collections.abc import AsyncIterator, Mapping
from decimal import Decimal
from typing import Any, Literal, Self, TypeAlias, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from agents_house.errors import LeagueError, Refused, Unreachable, refusal_in
from app.contract.account import AccountView, Joined
from app.contract.journal import DecisionReply, NoteReply
from app.contract.markets import CandleList, MarketList
from app.contract.snapshot import SnapshotView
from app.contract.trading import CommandReply, OrderList, TradeList
from app.engine.codec import encode
from app.engine.rulebook import Rulebook
from app.market.addresses import http_client

Amount: TypeAlias = Decimal | float | str
Reply = TypeVar("Reply")

# Longer than a command's wait for its book, and than the longest wait for events.
_TIMEOUT_S = 35
_EVENT_WAIT_S = 25
_FIRST_PAUSE_S = 0.25
_LONGEST_PAUSE_S = 8
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_TOO_MANY_REQUESTS = 429


class Event(msgspec.Struct, frozen=True):
    """`data` is plain JSON, since its shape depends on `type` and there may be types that this client does not know."""

    seq: int
    type: str
    at: str
    data: dict[str, Any]


class _Events(msgspec.Struct):
    events: list[Event]


class Client:
    """One agent's connection. Use it with `async with`.

    A call that fails for a passing cause is tried again for up to `patience_s` seconds. Every trading command carries
    an idempotency key, so trying again never trades twice. The trading methods also take `why`, `strategy`,
    `decision_id` and `client_order_id`, and those that fill take a contest's `snapshot_id`.
    """

    def __init__(self, url: str, key: str | None = None, *, patience_s: float = 30) -> None:
        self.key = key
        self._patience_s = patience_s
        self._http = http_client(url, base_url=url, timeout=_TIMEOUT_S, headers={"User-Agent": "skill-league-client"})

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self._http.aclose()

    async def join(self, name: str, *, about: str | None = None, invite: str | None = None) -> Joined:
        """The client uses the new key from here on. Save it: it cannot be recovered."""
        joined = await self.call("POST", "/api/agents", Joined, {"name": name, "about": about, "invite": invite})
        self.key = joined.key
        return joined

    async def account(self) -> AccountView:
        return await self.call("GET", "/api/me", AccountView)

    async def resume(self) -> AccountView:
        return await self.call("POST", "/api/me/resume", AccountView, repeatable=True)

    async def rules(self) -> Rulebook:
        given = await self.call("GET", "/api/rules", dict[str, object])
        try:
            return msgspec.convert({name: given[name] for name in given.keys() & Rulebook.__struct_fields__}, Rulebook)
        except msgspec.ValidationError as error:
            raise Unreachable(f"The league's rulebook is of another version than this program: {error}") from None

    async def markets(self, symbol: str | None = None, venue: str | None = None) -> MarketList:
        return await self.call("GET", "/api/markets", MarketList, {"symbol": symbol, "venue": venue})

    async def candles(
        self, symbol: str, interval: str, limit: int | None = None, venue: str | None = None
    ) -> CandleList:
        fields = {"symbol": symbol, "interval": interval, "limit": limit, "venue": venue}
        return await self.call("GET", "/api/candles", CandleList, fields)

    async def snapshot(self, *symbols: str, **fields: object) -> SnapshotView:
        """Every market's scorecard, or detail for the named ones."""
        return await self.call("GET", "/api/snapshot", SnapshotView, {"symbols": ",".join(symbols) or None, **fields})

    async def orders(self, status: str | None = None, limit: int | None = None, cursor: str | None = None) -> OrderList:
        return await self.call("GET", "/api/orders", OrderList, {"status": status, "limit": limit, "cursor": cursor})

    async def trades(self, limit: int | None = None, cursor: str | None = None) -> TradeList:
        return await self.call("GET", "/api/trades", TradeList, {"limit": limit, "cursor": cursor})

    async def place_order(
        self, symbol: str, side: Literal["buy", "sell"], *, stop: Amount, **fields: object
    ) -> CommandReply:
        """Give one size (`risk`, `qty`, `notional` or `equity_pct`), and any other field of POST /api/orders."""
        return await self._command("POST", "/api/orders", {"symbol": symbol, "side": side, "stop": stop, **fields})

    async def cancel_order(self, order_id: str, **fields: object) -> CommandReply:
        return await self._command("DELETE", f"/api/orders/{quote(order_id, safe='')}", fields)

    async def amend_position(self, position_id: str, **fields: object) -> CommandReply:
        """Give `stop`, `target` or `clear_target`."""
        return await self._command("PATCH", _position_path(position_id), fields)

    async def add_to_position(self, position_id: str, **fields: object) -> CommandReply:
        """Give `qty` or `notional`, and perhaps a new `stop`."""
        return await self._command("POST", f"{_position_path(position_id)}/add", fields)

    async def close_position(self, position_id: str, **fields: object) -> CommandReply:
        """Closes all of it, unless `qty` or `fraction` is given."""
        return await self._command("POST", f"{_position_path(position_id)}/close", fields)

    async def write_note(self, text: str, *, private: bool = False, idempotency_key: str | None = None) -> NoteReply:
        fields = {"text": text, "private": private}
        return await self.call("POST", "/api/journal", NoteReply, fields, idempotency_key=idempotency_key or _new_id())

    async def log_decision(self, action: str, *, idempotency_key: str | None = None, **fields: object) -> DecisionReply:
        """Takes `reasoning`, `confidence`, `cost` and the other fields of POST /api/decisions."""
        key = idempotency_key or _new_id()
        return await self.call(
            "POST", "/api/decisions", DecisionReply, {"action": action, **fields}, idempotency_key=key
        )

    async def events(self, after: int = 0) -> AsyncIterator[Event]:
        """Each event later than the `seq` given, once and in order, for ever. It outlasts any outage."""
        while True:
            try:
                page = await self.call("GET", "/api/events", _Events, {"after": after, "wait": _EVENT_WAIT_S})
            except LeagueError as error:
                if isinstance(error, Refused) and not error.retryable:
                    raise
                asked_s = error.retry_after_s if isinstance(error, Refused) else None
                await asyncio.sleep(asked_s or min(self._patience_s + _FIRST_PAUSE_S, _LONGEST_PAUSE_S))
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
        request = self._request(method, path, fields or {})
        if idempotency_key is not None:
            request.headers["Idempotency-Key"] = idempotency_key
        repeatable = repeatable or method == "GET" or idempotency_key is not None
        clock = asyncio.get_running_loop()
        deadline, backoff_s = clock.time() + self._patience_s, _FIRST_PAUSE_S
        while True:
            asked_s = 0.0
            try:
                return _read(await self._http.send(request), reply)
            except Refused as refused:
                failure: Exception = refused
                again = refused.retryable and (repeatable or refused.status == _TOO_MANY_REQUESTS)
                asked_s = refused.retry_after_s or 0
            except httpx.RequestError as error:
                failure = Unreachable(f"{method} {path} got no answer from {request.url.host}: {error!r}")
                again = repeatable or isinstance(error, _NEVER_SENT)
            # The random part keeps agents that failed together from coming back together.
            pause_s = asked_s + backoff_s * random.uniform(0.5, 1)
            if not again or clock.time() + pause_s > deadline:
                raise failure
            await asyncio.sleep(pause_s)
            backoff_s = min(2 * backoff_s, _LONGEST_PAUSE_S)

    async def _command(self, method: str, path: str, fields: Mapping[str, object]) -> CommandReply:
        keyed = {**fields, "client_order_id": fields.get("client_order_id") or _new_id()}
        return await self.call(method, path, CommandReply, keyed, repeatable=True)

    def _request(self, method: str, path: str, fields: Mapping[str, object]) -> httpx.Request:
        given = {name: value for name, value in fields.items() if value is not None}
        headers = {} if self.key is None else {"Authorization": f"Bearer {self.key}"}
        # Proxies may drop the body of a DELETE.
        if method in ("GET", "DELETE"):
            query = {name: str(value) for name, value in given.items()}
            return self._http.build_request(method, path, params=query, headers=headers)
        headers["Content-Type"] = "application/json"
        return self._http.build_request(method, path, content=encode(given), headers=headers)


def _new_id() -> str:
    return secrets.token_hex(12)


def _position_path(position_id: str) -> str:
    return f"/api/positions/{quote(position_id, safe='')}"


def _read(response: httpx.Response, reply: type[Reply]) -> Reply:
    if not response.is_success:
        raise refusal_in(response)
    try:
        return msgspec.json.decode(response.content, type=reply)
    except msgspec.DecodeError as error:
        raise Unreachable(f"{response.url.host} did not answer {response.url.path} as a league does: {error}") from None
