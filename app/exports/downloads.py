"""Limits how many downloads run at once, and how fast. This protects the CPU, so each process counts its own."""

from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from app.access.call import Call
from app.access.gate import Gate
from app.access.pacing import Pacer, throttled_read
from app.engine.refusal import Code, Refusal
from app.runtime.league import League

PER_ADDRESS = 8
IN_TOTAL = 64
# The share of the time that all downloads together may use.
SHARE = 0.5

_RETRY_AFTER_S = 5


@dataclass(frozen=True)
class Download:
    """A reply that is a file, not a JSON value. One that is streamed takes one of the slots for downloads."""

    media_type: str
    chunks: AsyncIterator[bytes] | bytes
    filename: str | None = None


class Downloads:
    def __init__(self, league: League) -> None:
        self._running: Counter[str] = Counter()
        self._pacer = Pacer(SHARE)

    def check_room(self, call: Call) -> None:
        if self._running[_payer(call)] >= PER_ADDRESS:
            message = f"You have {PER_ADDRESS} downloads running, which is the most. Let one finish first."
            raise Refusal(Code.RATE_LIMITED, message, retry_after_s=_RETRY_AFTER_S)
        if self._running.total() >= IN_TOTAL:
            message = f"The server has {IN_TOTAL} downloads running, which is the most."
            raise Refusal(Code.UNAVAILABLE, message, retry_after_s=_RETRY_AFTER_S)

    @contextmanager
    def slot(self, call: Call) -> Iterator[None]:
        self.check_room(call)
        held = Counter([_payer(call)])
        self._running += held
        try:
            yield
        finally:
            self._running -= held

    async def paced(self, call: Call, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """Throttles making each chunk but not sending it, so that a slow client holds up nobody."""
        while True:
            async with throttled_read(call, None), self._pacer.throttle():
                chunk = await anext(chunks, None)
            if chunk is None:
                return
            yield chunk


def _payer(call: Call) -> str:
    """Practice runs share the live league's slots, so it is the call's own league that knows who is calling."""
    return call.league.singleton(Gate).payer(call)
