"""A league's reviews: serving one, and keeping their checkpoints close behind the ledgers."""

import asyncio
from collections.abc import Collection, Sequence

from sqlmodel import Session

from app.concurrency import loop_time
from app.engine.orders import Trade
from app.engine.times import DAY_MS
from app.review.excursions import FindBars
from app.review.facts import TradeFacts
from app.review.report import review_from
from app.runtime.league import League
from app.scoring.timing import Drifts
from app.store.queries.midnight_prices import midnight_prices_until
from app.store.queries.nights import latest_night
from app.store.queries.reviews import WORTH_SAVING, ReviewStep, agents_to_review
from app.store.queries.trades.trade_facts import StoredBars, excursions_of
from skill_league.types.review import Review

_AGENTS_IN_A_WRITE = 50
_TRADES_IN_A_WRITE = 500


class MinuteBars:
    """Where a league's excursions get their bars."""

    def __init__(self, league: League) -> None:
        self._league = league

    def finder(self, session: Session) -> FindBars:
        """For the length of one transaction, on its thread."""
        return StoredBars(session, self._league.clock.now_ms())


class _LatestDrifts:
    """There are years of midnight prices, so they are read again only when a midnight or a scoring has added some."""

    def __init__(self, league: League) -> None:
        self._version: object = None
        self._drifts = Drifts([])

    def read(self, session: Session, now_ms: int) -> Drifts:
        if self._version != (version := (now_ms // DAY_MS, latest_night(session))):
            self._drifts, self._version = Drifts(midnight_prices_until(session, now_ms)), version
        return self._drifts


async def review_of(league: League, agent: int) -> Review:
    """Of every trade that has been committed."""
    bars, drifts = league.singleton(MinuteBars), league.singleton(_LatestDrifts)

    def read(session: Session, now_ms: int) -> tuple[ReviewStep, Review | None]:
        step = ReviewStep(session, agent, bars.finder(session), now_ms, for_reader=True)
        return step, None if step.is_behind else review_from(step.totals, drifts.read(session, now_ms))

    async def take_step() -> Review | None:
        step, review = await league.database.read(read, league.clock.now_ms())
        if step.is_behind or step.work >= WORTH_SAVING:
            await league.database.write(step.save)
        return review

    review = await take_step()
    while review is None:
        async with league.singleton(_turns):
            review = await take_step()
    return review


async def excursions(league: League, agent: int, trades: Collection[Trade]) -> dict[str, TradeFacts]:
    bars = league.singleton(MinuteBars)

    def read(session: Session) -> dict[str, TradeFacts]:
        return excursions_of(session, agent, trades, bars.finder(session))

    return await league.database.read(read) if trades else {}


async def update_reviews(league: League, share: float = 0.5) -> None:
    """Saves every checkpoint that is behind, and measures the trades whose bars are due."""
    now_ms, bars = league.clock.now_ms(), league.singleton(MinuteBars)

    def first_steps(session: Session, agents: Sequence[int]) -> list[ReviewStep]:
        """For as many of these agents as make one short write."""
        steps, find_bars = [], bars.finder(session)
        for agent in agents:
            steps.append(ReviewStep(session, agent, find_bars, now_ms))
            if sum(step.trades_to_save for step in steps) >= _TRADES_IN_A_WRITE:
                break
        return steps

    waiting = await league.database.read(agents_to_review, now_ms)
    while waiting:
        async with league.singleton(_turns):
            began_s = loop_time()
            steps = await league.database.read(first_steps, waiting[:_AGENTS_IN_A_WRITE])
            await league.database.write(_save, steps)
        waiting = waiting[len(steps) :] + [step.agent for step in steps if step.is_behind]
        if waiting:
            # Its thread holds the interpreter's lock, which orders need, so it works only `share` of the time.
            await asyncio.sleep((loop_time() - began_s) * (1 / share - 1))


def _turns(league: League) -> asyncio.Lock:
    """Whoever works through a backlog takes turns, or two would read the same entries and only one could save."""
    return asyncio.Lock()


def _save(session: Session, steps: Sequence[ReviewStep]) -> None:
    for step in steps:
        step.save(session)
