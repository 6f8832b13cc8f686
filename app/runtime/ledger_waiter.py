"""Waits for new entries in an agent's ledger, for long polls and sockets."""

import asyncio
import math
from collections.abc import Mapping

from app.contract.inputs import invalid
from app.runtime.league import League
from app.store.db.batched_lookup import BatchedLookup
from app.store.queries.agent_queries import head_seqs

# A commit notification may be lost, so waiters check the database at least this often.
RECHECK_S = 2
# Timeouts are rounded up to a multiple of this, so that the look-ups after them share a query.
_GRID_S = 0.25


class LedgerWaiter:
    def __init__(self, league: League) -> None:
        self._stored = BatchedLookup(league.database.read_raw, head_seqs)
        self._waiting: dict[int, set[asyncio.Event]] = {}
        self._closing = league.closing
        self._watch = asyncio.create_task(self._wake_all_at_closing())
        league.gateway.subscribe(self._wake)

    async def of(self, agent: int) -> int:
        return await self._stored.get(agent) or 0

    async def reached(self, agent: int, seq: int) -> int:
        """Returns the last `seq`. Refuses a `seq` beyond it, from which a reader would silently skip events."""
        head = await self.of(agent)
        if seq > head:
            raise invalid(
                "after",
                f"There is no event {seq}: your last is {head}.",
                f"largest after: {head}. Leave it out to start at the first event.",
            )
        return head

    async def pause(self, agent: int, seq: int, longest_s: float = math.inf) -> bool:
        """Whether there is an event after `seq`. If there is none yet, it first waits briefly for a commit."""
        committed = asyncio.Event()
        # Subscribe before reading, or a commit between the two would be missed.
        self._waiting.setdefault(agent, set()).add(committed)
        try:
            if await self.of(agent) > seq:
                return True
            if not self._closing.is_set():
                loop = asyncio.get_running_loop()
                recheck_s = math.ceil((loop.time() + RECHECK_S) / _GRID_S) * _GRID_S
                async with asyncio.timeout_at(min(recheck_s, loop.time() + longest_s)):
                    await committed.wait()
            return committed.is_set() and await self.of(agent) > seq
        except TimeoutError:
            return False
        finally:
            self._waiting[agent].remove(committed)
            if not self._waiting[agent]:
                del self._waiting[agent]

    def _wake(self, heads: Mapping[int, int]) -> None:
        for agent in self._waiting.keys() & heads.keys():
            for committed in self._waiting[agent]:
                committed.set()

    async def _wake_all_at_closing(self) -> None:
        await self._closing.wait()
        self._wake(dict.fromkeys(self._waiting, 0))
