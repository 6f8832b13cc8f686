"""Requests to a venue: within its rate limit, bounded in time and size, and paused when it says so."""

import asyncio
from collections.abc import Callable, Mapping
from math import inf

import httpx
from msgspec import Struct

from app.backoff import Backoff
from app.clock import Clock
from app.concurrency import loop_time
from app.venues.common.addresses import WITHHELD, http_client, why_withheld
from app.venues.common.priorities import OWED_BARS, Priority
from app.venues.common.rate_limit import RateLimit
from app.venues.source import SourceError, Tap
from skill_league.connecting import reset_as_connect_error
from skill_league.errors import retry_after_s

_TIMEOUT_S = 10.0
_MAX_BODY_BYTES = 16 * 2**20
_FIRST_PAUSE_S = 1.0
_MAX_BUSY_PAUSE_S = 60.0
_MAX_PAUSE_S = 600.0


class Answer(Struct, frozen=True):
    status: int
    body: bytes
    retry_after_s: float
    sent_ms: int  # by the league's clock
    sent_ns: int  # by the machine's
    round_trip_ns: int


class TransientError(SourceError):
    """A failure that the very next request may not meet."""


class Busy(TransientError):
    """The venue wants fewer requests."""


class Blocked(SourceError):
    """The venue will not serve this address, for at least `pause_s`."""

    def __init__(self, message: str, pause_s: float = 0.0) -> None:
        super().__init__(message)
        self.pause_s = pause_s


class RestClient:
    """`check` raises for the failures that are the venue's own; those common to HTTP are handled here."""

    def __init__(
        self,
        name: str,
        base_url: str,
        clock: Clock,
        limit: RateLimit,
        check: Callable[[Answer], None],
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self.limit = limit
        self.tap: Tap | None = None
        self._name = name
        self._base_url = base_url.rstrip("/")
        self._clock = clock
        self._check = check
        self._http = http_client(base_url, timeout=None, headers=headers)
        self._pause_s = 0.0
        self._paused_until_s = self._blocked_until_s = -inf
        self._block_reason = ""

    async def request(self, target: str, priority: Priority, *, weight: int = 1, json: object = None) -> Answer:
        """A GET, or a POST if there is `json`. What cannot be put off gets a second try."""
        if self._base_url == WITHHELD:
            raise SourceError(why_withheld(self._name, "REST"))
        try:
            return await self._attempt(target, priority, weight, json)
        except TransientError:
            if priority.rank > OWED_BARS.rank:
                raise
        return await self._attempt(target, priority, weight, json)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _attempt(self, target: str, priority: Priority, weight: int, json: object) -> Answer:
        self._refuse_if_blocked()
        async with self.limit.turn(weight, priority):
            self._refuse_if_blocked()
            answer = await self._send(target, json)
            if self.tap is not None:
                self.tap.on_answer(target, json, answer.status, answer.body)
            try:
                self._check(answer)
                self._check_status(answer)
            except Busy as error:
                self.limit.pause(self._next_pause_s(answer.retry_after_s, _MAX_BUSY_PAUSE_S), str(error))
                raise
            except Blocked as error:
                until_s = loop_time() + self._next_pause_s(error.pause_s, _MAX_PAUSE_S)
                if until_s > self._blocked_until_s:
                    self._blocked_until_s, self._block_reason = until_s, str(error)
                raise
        self._pause_s = 0.0
        return answer

    def _refuse_if_blocked(self) -> None:
        """A block may never lift, so nobody waits for it: the operator must hear of it."""
        if (left_s := self._blocked_until_s - loop_time()) > 0:
            raise SourceError(f"{self._block_reason} Requests are paused for {left_s:.0f} s.")

    def _check_status(self, answer: Answer) -> None:
        if answer.status == 429:
            raise Busy(f"{self._name} answered HTTP 429: too many requests from this address.")
        if answer.status != 200:
            failure = TransientError if answer.status >= 500 else SourceError
            raise failure(f"{self._name} answered HTTP {answer.status}: {answer.body[:120].decode(errors='replace')!r}")

    def _next_pause_s(self, least_s: float, longest_s: float) -> float:
        # Requests that were in flight together count as one refusal.
        if loop_time() >= self._paused_until_s:
            self._pause_s = Backoff(_FIRST_PAUSE_S, longest_s).next_pause_s(self._pause_s)
        pause_s = min(_MAX_PAUSE_S, max(self._pause_s, least_s))
        self._paused_until_s = max(self._paused_until_s, loop_time() + pause_s)
        return pause_s

    async def _send(self, target: str, json: object) -> Answer:
        if self._http.is_closed:
            raise SourceError(f"The connection to {self._name} has been closed.")
        method = "GET" if json is None else "POST"
        machine = self._clock.machine
        sent_ms, sent_ns, started_ns = self._clock.now_ms(), machine.wall_ns(), machine.monotonic_ns()
        body = bytearray()
        try:
            async with (
                asyncio.timeout(_TIMEOUT_S),
                reset_as_connect_error(),
                self._http.stream(method, self._base_url + target, json=json) as response,
            ):
                async for chunk in response.aiter_bytes():
                    body += chunk
                    if len(body) > _MAX_BODY_BYTES:
                        raise SourceError(f"{self._name} sent an answer of more than {_MAX_BODY_BYTES} bytes.")
        except TimeoutError as error:
            raise SourceError(f"{self._name} did not answer within {_TIMEOUT_S:.0f} s.") from error
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
            raise TransientError(f"{self._name} could not be reached: {str(error) or type(error).__name__}") from error
        asked_s = retry_after_s(response, machine.wall_ns() / 1e9) or 0.0
        round_trip_ns = machine.monotonic_ns() - started_ns
        return Answer(response.status_code, bytes(body), asked_s, sent_ms, sent_ns, round_trip_ns)
