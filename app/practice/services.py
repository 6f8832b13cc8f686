"""The league's services that differ in a run."""

from functools import lru_cache

from sqlmodel import Session

from app.access.call import Allowance, Call
from app.access.gate import Gate, OverLimit
from app.engine.refusal import Code, Refusal
from app.engine.times import DAY_MS, floor_ms
from app.leaderboard.reviews import MinuteBars
from app.leaderboard.standings import Stored, StoredRows
from app.market.joining import joined
from app.market.series import Series
from app.practice.database import RunDatabase
from app.practice.prices import EpisodePrices
from app.review.excursions import FindBars
from app.runtime.league import League
from app.store.queries.agents import Agent
from app.store.queries.blocks import agent_subject
from app.store.queries.practice import stored_bytes
from app.store.queries.price_history import load_history
from app.views.notices import LatestNotice

LARGEST_RUN_MIB = 32
MOST_MIB_OF_AN_AGENT = 256

# How much a run may grow before its agent's total is read again.
_UNCOUNTED_BYTES = 2**19
_DAYS_KEPT = 100


async def check_room(live: League, agent: int, *, is_house: bool) -> None:
    if not is_house and await live.database.read(stored_bytes, agent) > MOST_MIB_OF_AN_AGENT * 2**20:
        message = f"Your practice runs hold {MOST_MIB_OF_AN_AGENT} MiB in all, which is the most."
        raise Refusal(Code.PRACTICE_LIMIT, message, hint="Discard some, with DELETE /api/practice/{id}.")


class RunGate(Gate):
    """A call is admitted as it enters its run. In place of the day's writes, a run has a largest size."""

    def __init__(self, live: League, live_agent: int, database: RunDatabase) -> None:
        self._live, self._live_agent, self._database = live, live_agent, database
        self._counted_bytes = -_UNCOUNTED_BYTES

    async def check(self, call: Call, allowance: Allowance) -> None:
        pass

    def payer(self, call: Call) -> str:
        """In the live league, the id of a run's agent is another agent's."""
        if call.caller is not None and call.caller.is_vouched_for:
            return agent_subject(self._live_agent)
        return self._live.singleton(Gate).address_subject(call)

    def check_blocks(self, call: Call, allowance: Allowance) -> None:
        pass

    async def take_export(self, call: Call) -> None:
        pass

    async def strike(self, call: Call, limit: OverLimit) -> None:
        pass

    async def note_bad_key(self, call: Call) -> None:
        pass

    async def take_write(self, call: Call, now_ms: int) -> None:
        async with self._database.held():
            size_bytes = self._database.size_bytes()
        if size_bytes > LARGEST_RUN_MIB * 2**20:
            message = f"This run holds {LARGEST_RUN_MIB} MiB of orders and texts, which is the most."
            hint = "You can still close, cancel, tighten a stop, advance and finish."
            raise Refusal(Code.PRACTICE_LIMIT, message, hint=hint)
        if size_bytes > self._counted_bytes + _UNCOUNTED_BYTES:
            await check_room(self._live, self._live_agent, is_house=call.agent.house)
            self._counted_bytes = size_bytes


class RememberedRow(StoredRows):
    """Every advance shows the agent's row, whose queries would take longer than the hour's bars."""

    def __init__(self, league: League, database: RunDatabase) -> None:
        super().__init__(league)
        self._database = database
        self._kept: tuple[int, Stored] | None = None

    async def of(self, agent: Agent) -> Stored:
        version = self._database.record_version
        if self._kept is None or self._kept[0] != version:
            self._kept = version, await super().of(agent)
        return self._kept[1]


class RunBars(MinuteBars):
    """The review's bars, as the run shows them and up to its time."""

    def __init__(self, league: League, live: League, prices: EpisodePrices) -> None:
        super().__init__(league)
        self._live = live
        self._prices = prices

    def finder(self, session: Session) -> FindBars:
        now_ms, shift_ms = self._league.clock.now_ms(), self._prices.episode.shift_ms

        @lru_cache(_DAYS_KEPT)
        def day(key: str, day_ms: int) -> Series | None:
            market, real_ms = self._prices.markets[key].market, day_ms - shift_ms
            with self._live.database.reading() as history:
                real = load_history(history, [market], real_ms, real_ms + DAY_MS).series.get(market)
            return None if real is None else self._prices.shown(key, real)

        def find(key: str, start_ms: int, end_ms: int) -> Series | None:
            wanted = range(floor_ms(start_ms, DAY_MS), max(end_ms, start_ms + 1), DAY_MS) if end_ms <= now_ms else ()
            found = [series for day_ms in wanted if (series := day(key, day_ms)) is not None]
            return joined(found).between(start_ms, end_ms) if found else None

        return find


class NoNotice(LatestNotice):
    """The operator's notice is about the live league, in its own time."""

    async def refresh(self) -> None:
        pass
