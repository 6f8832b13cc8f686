"""Limits on open sockets and long polls. They protect memory and descriptors, so each process counts its own."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from limits import parse

from app.access.call import Call
from app.access.keys import address_hmac
from app.engine.refusal import Code, Refusal
from app.runtime.league import League

PER_AGENT = 8
LEAST_PER_ADDRESS = 200
IN_TOTAL = 4000

_RETRY_AFTER_S = 5


class ConnectionLimits:
    def __init__(self, what: str, per_agent: int, per_address: int, in_total: int) -> None:
        self._what = what
        self._per_agent, self._per_address, self._in_total = per_agent, per_address, in_total
        # Open connections by agent's id, by address's HMAC, and in total under None.
        self._held: Counter[int | str | None] = Counter()

    @contextmanager
    def held_by(self, call: Call) -> Iterator[None]:
        agent, address = call.agent.id, address_hmac(call.league.secret, call.address)
        if self._held[agent] >= self._per_agent:
            raise self._full(Code.RATE_LIMITED, "Your agent", self._per_agent, "One is enough: it gets every event.")
        if not call.agent.is_vouched_for and self._held[address] >= self._per_address:
            raise self._full(Code.RATE_LIMITED, "Your address", self._per_address)
        if self._held[None] >= self._in_total:
            raise self._full(Code.UNAVAILABLE, "The server", self._in_total)
        holders = (agent, None) if call.agent.is_vouched_for else (agent, address, None)
        self._held.update(holders)
        try:
            yield
        finally:
            self._held.subtract(holders)
            for holder in holders:
                if not self._held[holder]:
                    del self._held[holder]

    def _full(self, code: Code, who: str, most: int, advice: str = "") -> Refusal:
        hint = f"{advice} Meanwhile, /api/events answers without `wait`.".strip()
        message = f"{who} has {most} {self._what} open, which is the most."
        return Refusal(code, message, hint=hint, retry_after_s=_RETRY_AFTER_S)


def long_polls(league: League) -> ConnectionLimits:
    return ConnectionLimits("long polls", PER_AGENT, _per_address(league), IN_TOTAL)


def sockets(league: League) -> ConnectionLimits:
    return ConnectionLimits("sockets", PER_AGENT, _per_address(league), IN_TOTAL)


def _per_address(league: League) -> int:
    """Grows with the address rate limit: one connection for each 3 requests a minute that it allows."""
    rate = parse(league.settings.address_rate)
    return max(LEAST_PER_ADDRESS, rate.amount * 60 // rate.get_expiry() // 3)
