"""Schedules the equity marks, and the scoring after each midnight and at a contest's end."""

import asyncio
import logging
from decimal import Decimal

from sqlmodel import Session

from app.backoff import Backoff
from app.engine.accounts import Mids
from app.engine.outages import LONGEST_WAIT_MS
from app.engine.rulebook import Rulebook
from app.engine.times import DAY_MS, MINUTE_MS, NEVER_MS, floor_ms, rfc3339
from app.jobs.midnight_prices import MissedMidnights, prices_now
from app.leaderboard.nightly.child import ScoringFailed
from app.leaderboard.nightly.run import SETTLING_MS
from app.leaderboard.valuation import current_basket
from app.runtime.league import League
from app.store.queries.contest import ended_at
from app.store.queries.marks import changed_equities, finish_mark, last_mark_ms, mark_time, write_equities
from app.store.queries.midnight_prices import save_midnight_prices
from app.store.queries.nights import is_result_due, next_midnight_to_score, read_clock_offset_ms, write_clock_offset_ms
from app.store.queries.trading import accounts_after, latest_splits

log = logging.getLogger(__name__)

# A mark that cannot be taken within this time is skipped, since equity will have moved.
_MARK_GRACE_MS = MINUTE_MS
_LOOK_AGAIN_S = 0.25
_RECOVERY_PATIENCE_S = 15
_SCORING_BACKOFF = Backoff(10, 900)
_ACCOUNTS_AT_A_TIME = 250
_OFFSET_WORTH_STORING_MS = 250


async def take_marks(league: League) -> None:
    await _wait_for_recovery(league)
    marked_ms = await league.database.read(last_mark_ms)
    # Buy and hold begins at the first mark, so none comes before a contest. Its final scoring takes the last.
    marked_ms = max(marked_ms, (league.rules.dates.start_ms or 0) - 1)
    while True:
        now_ms = league.clock.now_ms()
        due_ms = mark_time(now_ms, league.rules)
        is_running = not league.rules.dates.is_over(now_ms)
        has_prices = is_running and any(venue.tradable or venue.closed for venue in league.market_data.venues())
        is_due = due_ms > marked_ms and now_ms - due_ms < _MARK_GRACE_MS
        if is_due and has_prices and await _take_mark(league, due_ms):
            marked_ms = due_ms
        await asyncio.sleep(_LOOK_AGAIN_S)


async def score_each_night(league: League) -> None:
    await _wait_for_recovery(league)
    done_ms = failures = 0
    while True:
        cutoff_ms = await _latest_cutoff_ms(league, done_ms)
        if cutoff_ms is not None:
            try:
                await _score_up_to(league, cutoff_ms)
            except ScoringFailed as error:
                failures += 1
                pause_s = _SCORING_BACKOFF.pause_s(failures)
                log.error("The nightly scoring failed, and is tried again in %d s. %s", pause_s, error)
                await asyncio.sleep(pause_s)
            else:
                done_ms, failures = cutoff_ms, 0
        await asyncio.sleep(_LOOK_AGAIN_S)


async def share_the_clock(league: League) -> None:
    """Stores the clock's offset, so that `league nightly` uses the same time as the ledger."""
    stored_ms = await league.database.read(read_clock_offset_ms)
    while True:
        if abs((offset_ms := league.clock.offset_ms) - stored_ms) > _OFFSET_WORTH_STORING_MS:
            await league.database.write(write_clock_offset_ms, offset_ms)
            stored_ms = offset_ms
        await asyncio.sleep(_LOOK_AGAIN_S)


async def _wait_for_recovery(league: League) -> None:
    """After a start, waits for the stops crossed during the outage to fill, unless a venue stays down."""
    for _ in range(round(_RECOVERY_PATIENCE_S / _LOOK_AGAIN_S)):
        is_over = league.rules.dates.is_over(league.clock.now_ms())
        venues = league.market_data.venues()
        if is_over or all(0 < venue.tradable + venue.closed == venue.markets and not venue.owed for venue in venues):
            return
        await asyncio.sleep(_LOOK_AGAIN_S)


async def _wait_for_owed_bars(league: League) -> None:
    """A published score never changes, so scoring waits for missed bars as long as the accounts do."""
    give_up_ms = league.clock.now_ms() + LONGEST_WAIT_MS
    while any(venue.owed for venue in league.market_data.venues()) and league.clock.now_ms() < give_up_ms:  # noqa: ASYNC110
        await asyncio.sleep(_LOOK_AGAIN_S)


async def _take_mark(league: League, at_ms: int) -> bool:
    """False if a split came between reading the prices and the accounts, which would show as a profit or a loss."""
    stored_splits = await league.database.read(latest_splits)
    mids, basket = dict(league.market_data.mids()), current_basket(league, fresh=True)
    if at_ms % DAY_MS == 0:
        await league.database.write(save_midnight_prices, prices_now(league, at_ms))
    if any(each.split_ms != stored_splits.get(key, 0) for key in mids if (each := league.market_data.market(key))):
        return False
    last: int | None = 0
    while last is not None:
        last, changed = await league.database.read(_changes_after, league.rules, at_ms, mids, last)
        if changed:
            await league.database.write(write_equities, at_ms, changed)
    if await league.database.read(latest_splits) != stored_splits:
        return False
    await league.database.write(finish_mark, at_ms, basket)
    return True


def _changes_after(
    session: Session, rules: Rulebook, at_ms: int, mids: Mids, agent: int
) -> tuple[int | None, dict[int, Decimal]]:
    """For one page of accounts: the agent to continue after, or None at the end, and the changed equities."""
    accounts = [stored.account for stored in accounts_after(session, agent, _ACCOUNTS_AT_A_TIME)]
    return accounts[-1].id if accounts else None, changed_equities(session, rules, at_ms, accounts, mids)


async def _latest_cutoff_ms(league: League, done_ms: int) -> int | None:
    """The latest midnight, or a contest's end, if it is after `done_ms` and ready to be scored."""
    now_ms, end_ms = league.clock.now_ms(), league.rules.dates.end_ms or NEVER_MS
    if now_ms >= end_ms:
        return await league.database.read(ended_at) if done_ms < end_ms else None
    midnight_ms = floor_ms(now_ms - SETTLING_MS, DAY_MS)
    return midnight_ms if midnight_ms > done_ms and await _is_mark_settled(league, midnight_ms) else None


async def _is_mark_settled(league: League, midnight_ms: int) -> bool:
    """Whether midnight's mark has been taken, or no longer can be."""
    if league.clock.now_ms() - midnight_ms > _MARK_GRACE_MS + SETTLING_MS:
        return True
    return await league.database.read(last_mark_ms) >= midnight_ms


async def _score_up_to(league: League, cutoff_ms: int) -> None:
    await league.singleton(MissedMidnights).fetch(cutoff_ms)
    due_ms = await league.database.read(next_midnight_to_score)
    if (due_ms is not None and due_ms <= cutoff_ms) or await league.database.read(is_result_due, league.rules):
        await _wait_for_owed_bars(league)
        await league.score_night(league.database, league.rules, cutoff_ms)
        log.info("Published the scores as of %s", rfc3339(cutoff_ms))
