"""The blocks in force, as each process that serves requests keeps them in memory."""

import logging

from sqlmodel import Session

from app.access.counters import Rate
from app.access.shared_counts import shared_counts
from app.engine.refusal import Code, Refusal
from app.engine.times import MINUTE_MS, SECOND_MS, rfc3339
from app.runtime.league import League
from app.runtime.tasks import repeat
from app.store.queries.blocks import agent_in, blocks_fingerprint, blocks_in_force, put_block
from app.store.tables.moderation import BlockRow

log = logging.getLogger(__name__)

# This many refused calls come from a program that ignores Retry-After or guesses keys, not from a burst.
STRIKES = 300
STRIKE_MINUTES = 5
BLOCK_MINUTES = 15
_REFRESH_S = 0.5

# When each subject's block ends, or None if it has no end.
_Ends = dict[str, int | None]


class Blocks:
    def __init__(self, league: League) -> None:
        self.is_loaded = False
        self._league = league
        self._by_operator: _Ends = {}
        self._automatic: _Ends = {}
        self._fingerprint: tuple[int, int] | None = None
        self._strikes = Rate("strikes", f"{STRIKES}/{STRIKE_MINUTES} minutes", league.singleton(shared_counts))

    def check(self, subject: str, *, automatic: bool) -> None:
        """Refuses a subject that the operator has blocked and, with `automatic`, one that is blocked automatically."""
        if subject in self._by_operator:
            contact = self._league.settings.contact
            hint = "Stops and targets still work." + (f" The operator's contact: {contact}" if contact else "")
            self._refuse(subject, self._by_operator[subject], "by the operator", hint)
        if automatic and subject in self._automatic:
            hint = (
                "Closes, cancels and tightening a stop still work. After a 429, wait for as long as Retry-After says."
            )
            self._refuse(subject, self._automatic[subject], "for too many refused calls", hint)

    async def strike(self, subject: str, cause: str) -> None:
        """Counts one refused call, and blocks the subject once there are too many."""
        remaining = (await self._strikes.hit(subject)).remaining
        if remaining <= 0 and remaining % STRIKES == 0:
            now_ms = self._league.clock.now_ms()
            until_ms = self._automatic[subject] = now_ms + BLOCK_MINUTES * MINUTE_MS
            block = BlockRow(subject=subject, automatic=True, since_ms=now_ms, until_ms=until_ms, reason=cause)
            await self._league.database.write(put_block, block)
            # Force a reload: if the block is lifted before the next refresh, the table will look unchanged.
            self._fingerprint = None
            log.warning("An %s is blocked for %d minutes: %s", subject.partition(":")[0], BLOCK_MINUTES, cause)

    async def refresh(self) -> None:
        if changed := await self._league.database.order_path.read(self._read_if_changed):
            self._fingerprint, self._by_operator, self._automatic = changed
        self.is_loaded = True

    def _read_if_changed(self, session: Session) -> tuple[tuple[int, int], _Ends, _Ends] | None:
        if (fingerprint := blocks_fingerprint(session)) == self._fingerprint:
            return None
        blocks = blocks_in_force(session, self._league.clock.now_ms())
        by_operator = {block.subject: block.until_ms for block in blocks if not block.automatic}
        return fingerprint, by_operator, {block.subject: block.until_ms for block in blocks if block.automatic}

    def _refuse(self, subject: str, until_ms: int | None, cause: str, hint: str) -> None:
        blocked = f"{'Your network address' if agent_in(subject) is None else 'This agent'} is blocked {cause}"
        if until_ms is None:
            raise Refusal(Code.BLOCKED, f"{blocked}.", hint=hint)
        if (left_ms := until_ms - self._league.clock.now_ms()) > 0:
            message = f"{blocked}, until {rfc3339(until_ms)}."
            raise Refusal(Code.BLOCKED, message, hint=hint, retry_after_s=-(-left_ms // SECOND_MS))


async def follow_blocks(league: League) -> None:
    await repeat("Reading the blocks", _REFRESH_S, league.singleton(Blocks).refresh)
