"""Applies blocks and rate limits to a call.

Closes, cancels and tightening a stop face only the operator's blocks and their own limits, so an agent can always exit.
"""

from functools import lru_cache
from math import ceil

from app.access.blocks import Blocks
from app.access.call import Allowance, Call
from app.access.counters import Rate, Usage
from app.access.daily_writes import DailyWrites
from app.access.keys import address_hmac
from app.access.last_seen import LastSeen
from app.access.shared_counts import shared_counts
from app.engine.refusal import Code, Refusal
from app.runtime.league import League
from app.store.queries.blocks import address_subject, agent_subject

_ADDRESSES_REMEMBERED = 4096
_EXITS_ARE_APART = "Closes, cancels and tightening a stop have allowances of their own."
_LESS_POLLING = f"Wait for events at /api/events instead of polling. {_EXITS_ARE_APART}"


class OverLimit(Refusal):
    """A rate-limit refusal. Whoever sends it to the caller must also count it with `Gate.strike`."""

    def __init__(self, subject: str, usage: Usage, rule: str, hint: str | None) -> None:
        wait_s = max(1, ceil(usage.reset_s))
        super().__init__(Code.RATE_LIMITED, f"{rule}. Try again in {wait_s} s.", hint=hint, retry_after_s=wait_s)
        self.subject, self.usage = subject, usage


class Gate:
    def __init__(self, league: League) -> None:
        settings, shared = league.settings, league.singleton(shared_counts)
        self._blocks = league.singleton(Blocks)
        self._last_seen = league.singleton(LastSeen)
        self._writes = league.singleton(DailyWrites)
        self._by_key = Rate("key", settings.key_rate, shared)
        self._exits = Rate("exit", settings.key_rate, shared)
        self._tightenings = Rate("tighten", settings.key_rate, shared)
        self._own_rates = {"exit": self._exits, "tighten": self._tightenings}
        self._by_address = Rate("address", settings.address_rate, shared)
        self._exports = Rate("export", settings.export_rate, shared)
        self._subject_of = lru_cache(_ADDRESSES_REMEMBERED)(
            lambda address: address_subject(address_hmac(league.secret, address))
        )

    async def check(self, call: Call, allowance: Allowance) -> None:
        """Raises `Refusal`, or sets the reply's headers from the limit with the least left."""
        if not self._blocks.is_loaded:
            await self._blocks.refresh()
        self.check_blocks(call, allowance)
        caller, shares = call.caller, []
        # The key's limit comes first, so that an agent over it uses none of its address's shared limit.
        if caller is not None:
            shares.append((self._own_rates.get(allowance, self._by_key), agent_subject(caller.id)))
        if caller is None or not (caller.is_vouched_for or allowance in self._own_rates):
            shares.append((self._by_address, self._subject_of(call.address)))
        if allowance == "export":
            shares.append((self._exports, self.payer(call)))
        tightest = None
        for rate, subject in shares:
            usage = await rate.hit(subject)
            if usage.remaining < 0:
                raise OverLimit(subject, usage, *self._explain(rate))
            if tightest is None or usage.remaining < tightest.remaining:
                tightest = usage
        assert tightest is not None
        set_limit_headers(call, tightest)

    async def take_export(self, call: Call) -> None:
        """Applies the export limit to a call that turns out to be an export only once it has been parsed."""
        payer = self.payer(call)
        usage = await self._exports.hit(payer)
        if usage.remaining < 0:
            raise OverLimit(payer, usage, *self._explain(self._exports))
        set_limit_headers(call, usage)

    def payer(self, call: Call) -> str:
        """The subject of the per-address limits: the address, or the agent itself if it is house or invited."""
        if call.caller is not None and call.caller.is_vouched_for:
            return agent_subject(call.caller.id)
        return self._subject_of(call.address)

    def address_subject(self, call: Call) -> str:
        return self._subject_of(call.address)

    def check_blocks(self, call: Call, allowance: Allowance) -> None:
        """Also records the agent as seen, unless the operator has blocked it, so that it freezes when idle."""
        blocks, address = self._blocks, self._subject_of(call.address)
        if (caller := call.caller) is None:
            blocks.check(address, automatic=True)
            return
        agent, reduces_risk = agent_subject(caller.id), allowance in self._own_rates
        blocks.check(agent, automatic=False)
        self._last_seen.note(caller.id)
        blocks.check(agent, automatic=not reduces_risk)
        blocks.check(address, automatic=not (reduces_risk or caller.is_vouched_for))

    async def take_write(self, call: Call, now_ms: int) -> None:
        usage = await self._writes.take(call.agent.id, now_ms)
        if usage.remaining < 0:
            rule = f"An agent may make {usage.limit} writes a day, counted from midnight UTC"
            hint = "Reads, closes, cancels and tightening a stop still work."
            raise OverLimit(agent_subject(call.agent.id), usage, rule, hint)

    async def strike(self, call: Call, limit: OverLimit) -> None:
        set_limit_headers(call, limit.usage)
        await self._blocks.strike(limit.subject, "calls over a limit")

    async def note_bad_key(self, call: Call) -> None:
        await self._blocks.strike(self._subject_of(call.address), "keys that belong to no agent")

    def _explain(self, rate: Rate) -> tuple[str, str | None]:
        rule, hint = {
            self._by_key: ("An agent may make {} calls", _LESS_POLLING),
            self._exits: ("An agent may send {} closes and cancels", "Stops and targets still work."),
            self._tightenings: ("Over its other limits, an agent may send {} amends", "Closes and cancels still work."),
            self._by_address: ("One network address may make {} calls", _EXITS_ARE_APART),
            self._exports: ("You may start {} exports", None),
        }[rate]
        return f"{rule.format(rate.limit)} in {rate.length_s} s", hint


def set_limit_headers(call: Call, usage: Usage) -> None:
    headers = call.headers
    headers["ratelimit-limit"] = headers["x-ratelimit-limit"] = str(usage.limit)
    headers["ratelimit-remaining"] = headers["x-ratelimit-remaining"] = str(max(0, usage.remaining))
    # Clients read the first as seconds from now, and the second as a Unix time.
    headers["ratelimit-reset"] = str(ceil(usage.reset_s))
    headers["x-ratelimit-reset"] = str(ceil(call.league.clock.machine.wall_ns() / 1e9 + usage.reset_s))
