"""Throttles costly reads to a share of the process's time.

A thread that builds a page or a file holds the GIL, which an order needs dozens of times. So such work runs
one piece at a time, with pauses in between, and most orders never wait for it.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from functools import lru_cache

from limits import parse

from app.access.call import Call
from app.access.keys import address_hmac
from app.concurrency import loop_time
from app.engine.refusal import Code, Refusal
from app.runtime.league import League

# One reader's share of the time at the default of 600 calls a minute. It grows with LEAGUE_ADDRESS_RATE.
READER_SHARE = 0.3
MOST_WAITING = 200
LONGEST_WAIT_S = 20

_DEFAULT_CALLS_A_SECOND = 10
_READERS_REMEMBERED = 4096
# No pause is taken until this much is due, so a visitor who opens a few pages never waits.
_CREDIT_S = 0.5
# Caps the pause, so that one slow query does not hold up later work for long.
_LONGEST_REST_S = 1.0


class Pacer:
    """Runs pieces of work one at a time, in order of arrival, for at most `share` of the time."""

    def __init__(self, share: float, credit_s: float = _CREDIT_S) -> None:
        self._share, self._credit_s = share, credit_s
        self._lock = asyncio.Lock()
        self._rested_s = 0.0
        self._waiting = 0

    @asynccontextmanager
    async def throttle(self, patience_s: float | None = None) -> AsyncIterator[None]:
        """Waits to run one piece of work. Without `patience_s` it is never refused."""
        await self._wait(patience_s)
        began_s = None
        try:
            if (rest_s := self._rested_s - self._credit_s - loop_time()) > 0:
                await asyncio.sleep(rest_s)
            began_s = loop_time()
            yield
        finally:
            # Released only when the task next yields, so that encoding and sending the reply count too.
            asyncio.get_running_loop().call_soon(self._end, began_s)

    def _end(self, began_s: float | None) -> None:
        if began_s is not None:
            now_s = loop_time()
            rested_s = max(self._rested_s, began_s) + (now_s - began_s) / self._share
            self._rested_s = min(rested_s, now_s + self._credit_s + _LONGEST_REST_S)
        self._lock.release()

    async def _wait(self, patience_s: float | None) -> None:
        if patience_s is not None and self._waiting >= MOST_WAITING:
            raise _too_many()
        self._waiting += 1
        try:
            async with asyncio.timeout(patience_s):
                await self._lock.acquire()
        except TimeoutError:
            raise _too_many() from None
        finally:
            self._waiting -= 1


class ReaderPacing:
    """A pacer for each agent and each address, so that a greedy reader waits only for itself."""

    def __init__(self, league: League) -> None:
        rate = parse(league.settings.address_rate)
        self._share = READER_SHARE * max(1, rate.amount / rate.get_expiry() / _DEFAULT_CALLS_A_SECOND)
        self._pacer_of = lru_cache(_READERS_REMEMBERED)(lambda reader: Pacer(self._share))

    def throttle(
        self, reader: int | str, patience_s: float | None = LONGEST_WAIT_S
    ) -> AbstractAsyncContextManager[None]:
        """`reader` is an agent's id or an address's HMAC."""
        return nullcontext() if self._share >= 1 else self._pacer_of(reader).throttle(patience_s)


def throttled_read(call: Call, patience_s: float | None = LONGEST_WAIT_S) -> AbstractAsyncContextManager[None]:
    reader = address_hmac(call.league.secret, call.address) if call.caller is None else call.caller.id
    return call.league.singleton(ReaderPacing).throttle(reader, patience_s)


def _too_many() -> Refusal:
    message = "Too many of your reads are waiting. Send them one after another."
    return Refusal(Code.RATE_LIMITED, message, retry_after_s=5)
