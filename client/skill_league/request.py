"""A request, its reply and when it is tried again. There is no I/O here, so both clients share all of it."""

import math
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import httpx
import msgspec
from tenacity import RetryCallState, retry_if_exception, stop_before_delay, wait_exponential

from skill_league.errors import LeagueError, Refused, Unreachable, refusal_in

Reply = TypeVar("Reply")

_FIRST_PAUSE_S = 0.25
_LONGEST_PAUSE_S = 8
_BACKOFF = wait_exponential(multiplier=_FIRST_PAUSE_S, max=_LONGEST_PAUSE_S)
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)


@dataclass(frozen=True)
class Request(Generic[Reply]):
    """A field that is None is not sent. With `bytes` as the reply, the body is returned as it came."""

    method: str
    path: str
    reply: type[Reply]
    fields: Mapping[str, object] | None = None
    idempotency_key: str | None = None
    repeatable: bool = False

    def build(self, http: httpx.Client | httpx.AsyncClient, key: str | None) -> httpx.Request:
        given = {name: _sendable(value) for name, value in (self.fields or {}).items() if value is not None}
        headers = {} if key is None else {"Authorization": f"Bearer {key}"}
        if self.idempotency_key is not None:
            headers["Idempotency-Key"] = self.idempotency_key
        # Proxies may drop the body of a DELETE.
        if self.method in ("GET", "DELETE"):
            query = {name: str(value) for name, value in given.items()}
            return http.build_request(self.method, self.path, params=query, headers=headers)
        headers["Content-Type"] = "application/json"
        return http.build_request(self.method, self.path, content=msgspec.json.encode(given), headers=headers)

    def read(self, response: httpx.Response) -> Reply:
        if not response.is_success:
            raise refusal_in(response)
        if isinstance(body := response.content, self.reply) and self.reply is bytes:
            check_download(response)
            return body
        try:
            return msgspec.json.decode(body, type=self.reply)
        except msgspec.DecodeError as error:
            raise _not_a_league(response, error) from None

    def retries(self, patience_s: float) -> dict[str, Any]:
        """The arguments of tenacity's `Retrying` and `AsyncRetrying`."""
        again = retry_if_exception(self._may_repeat)
        return {"retry": again, "wait": _pause_s, "stop": stop_before_delay(patience_s), "reraise": True}

    @contextmanager
    def answered(self, host: str) -> Iterator[None]:
        """Wraps all the attempts, and turns a connection failure into `Unreachable`."""
        try:
            yield
        except httpx.RequestError as error:
            raise Unreachable(f"{self.method} {self.path} got no answer from {host}: {error!r}") from error

    def _may_repeat(self, error: BaseException) -> bool:
        is_safe = self.repeatable or self.method == "GET" or self.idempotency_key is not None
        if isinstance(error, Refused):
            return error.retryable and (is_safe or error.status == httpx.codes.TOO_MANY_REQUESTS)
        return isinstance(error, httpx.RequestError if is_safe else _NEVER_SENT)


def check_download(response: httpx.Response) -> None:
    if response.headers.get("content-type", "").startswith("text/html"):
        raise _not_a_league(response, "it sent a web page")


def outage_pause_s(error: LeagueError, patience_s: float) -> float:
    """How long `events` waits after a failed call. A refusal that is not retryable is raised."""
    if isinstance(error, Refused) and not error.retryable:
        raise error
    return _asked_s(error) or min(patience_s + _FIRST_PAUSE_S, _LONGEST_PAUSE_S)


def _pause_s(state: RetryCallState) -> float:
    # Jitter keeps agents that failed together from retrying together.
    return _asked_s(state.outcome and state.outcome.exception()) + _BACKOFF(state) * random.uniform(0.5, 1)


def _asked_s(error: object) -> float:
    return (error.retry_after_s or 0) if isinstance(error, Refused) else 0


def _sendable(value: object) -> object:
    # JSON would turn NaN into null, and a close with no size closes everything. As text, the league refuses it.
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    return [_sendable(each) for each in value] if isinstance(value, list | tuple) else value


def _not_a_league(response: httpx.Response, cause: object) -> Unreachable:
    return Unreachable(f"{response.url.host} did not answer {response.url.path} as a league does: {cause}")
