"""The checks behind /statusz, the alert, `league admin status` and the top of the operator's page.

To add a reason for calling the operator, write a function that returns readings, and list it in `CHECKS`. Each runs
every few seconds, so it should only read what some job has stored.
"""

import asyncio
import shutil
from collections.abc import Awaitable, Callable
from pathlib import Path

from rich.filesize import decimal as in_bytes
from sqlmodel import Session

from app.engine.outages import LONGEST_WAIT_MS
from app.engine.rulebook import Rulebook
from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS, NEVER_MS, to_datetime
from app.health.alerts import Alerts
from app.runtime.command_gateway import VenueStatus
from app.runtime.league import League
from app.store.db.database import StoreError
from app.store.queries.nights import latest_night, next_midnight_to_score
from app.store.queries.operator.health import JOBS_REPORT_MS, Reading, read_jobs_seen_ms, read_last_backup, store_sizes
from app.store.queries.operator.venue_check import read_venue_check

DATABASE = "Database"
DATABASE_PATIENCE_S = 5

# A night waits up to five minutes for owed bars, and then takes minutes in a large league.
_NIGHT_GRACE_MS = 30 * MINUTE_MS
_FIRST_BACKUP_MS = 30 * MINUTE_MS
_BACKUP_GRACE_SHARE = 0.25
_FEWEST_DAYS_OF_ROOM = 7
_GAPS_SHOWN = 5


async def check_feeds(league: League) -> list[Reading]:
    if league.rules.dates.is_over(league.clock.now_ms()):
        return [Reading("Feeds", "The contest has ended.")]
    venues = league.market_data.venues()
    owed = ", ".join(f"{each.owed} on {each.venue}" for each in venues if each.owed)
    text = f"Markets still wait for the bars of an outage: {owed}." if owed else "None."
    return [*map(_feed, venues), Reading("Owed bars", text, bool(owed), patience_ms=LONGEST_WAIT_MS + MINUTE_MS)]


def _feed(venue: VenueStatus) -> Reading:
    subject = f"Feed {venue.venue}"
    if 0 < venue.closed == venue.markets:
        return Reading(subject, "Its exchange is closed.")
    if venue.tradable:
        return Reading(
            subject, f"{venue.tradable} of {venue.markets} markets have a fresh book.", detail=venue.trouble or ""
        )
    return Reading(subject, f"No market has a fresh book. {venue.trouble or ''}".strip(), is_bad=True)


async def check_engine(league: League) -> list[Reading]:
    market_data, causes = league.market_data, []
    if (cause := league.gateway.why_closed()) is not None:
        causes.append(f"Commands are refused: {cause}.")
    if market_data.writes_are_failing():
        causes.append("Commits are failing: check the database and its disk.")
    if market_data.clock_is_slow():
        causes.append("The clock is slow, so entries are refused.")
    if set_aside := market_data.accounts_set_aside():
        causes.append(f"Accounts set aside after an error: {set_aside}. Keep the log, and restart the engine.")
    return [Reading("Engine", " ".join(causes) or "It takes commands.", bool(causes))]


async def check_jobs(league: League) -> list[Reading]:
    seen_ms = await league.database.read(read_jobs_seen_ms)
    if league.clock.now_ms() - seen_ms <= 2 * JOBS_REPORT_MS:
        return [Reading("Jobs worker", "It is running.")]
    return [Reading("Jobs worker", "None is running, so marks, nights, webhooks and backups have stopped.", True)]


async def check_nights(league: League) -> list[Reading]:
    return [await league.database.read(_last_night, league.rules, league.clock.now_ms())]


def _last_night(session: Session, rules: Rulebook, now_ms: int) -> Reading:
    subject, night = "Last night", latest_night(session)
    if night is not None and night.is_final(rules):
        return Reading(subject, "The contest's result is final.")
    due_ms = min(next_midnight_to_score(session) or NEVER_MS, rules.dates.end_ms or NEVER_MS)
    scored = "Nothing has been scored yet." if night is None else f"Scored as of {_time(night.cutoff_ms)}."
    if now_ms - _NIGHT_GRACE_MS > due_ms:
        return Reading(subject, f"The night of {_time(due_ms)} has not been scored. {scored}", is_bad=True)
    return Reading(subject, scored)


async def check_venues(league: League) -> list[Reading]:
    """A fault is a trouble for an hour, which raises the alert. It cannot be undone, so it then becomes a note."""
    subject, found = "Check against the venues", await league.database.read(read_venue_check)
    if not league.settings.history_days:
        return [Reading(subject, "It needs the price history. Set LEAGUE_HISTORY_DAYS.", is_note=True)]
    if not found.midnight_ms:
        return [Reading(subject, "None has been made yet.")]
    text = f"{found.trades:,} trades up to {_time(found.midnight_ms)}: {found.faults or 'no'} disagreements."
    detail = " ".join(f"{line[:1].upper()}{line[1:]}." for line in found.first_faults)
    detail += "".join(f" Unchecked in {gap}." for gap in found.gaps[:_GAPS_SHOWN])
    is_bad = bool(found.faults) and league.clock.now_ms() - found.checked_ms < HOUR_MS
    return [Reading(subject, text, is_bad, detail.strip(), is_note=bool(found.faults) and not is_bad)]


async def check_backups(league: League) -> list[Reading]:
    subject, settings = "Last backup", league.settings
    if settings.backup_dir is None:
        return [Reading(subject, "None is scheduled. Set LEAGUE_BACKUP_DIR.", is_note=True)]
    last = await league.database.read(read_last_backup)
    made = f"Made at {_time(last.made_ms)}." if last.made_ms else "None has been made yet."
    if last.failure is not None:
        return [Reading(subject, f"The latest attempt failed. {made}", True, last.failure)]
    if not last.made_ms:
        return [Reading(subject, made, True, patience_ms=_FIRST_BACKUP_MS)]
    is_stale = league.clock.now_ms() - last.made_ms > settings.backup_period_ms * (1 + _BACKUP_GRACE_SHARE)
    text = f"The next is overdue. {made}" if is_stale else made
    if last.is_gone:
        detail = f"It is no longer at {last.file}. Unless you moved it, make one with `league admin backup`."
        return [Reading(subject, text, is_stale, detail, is_note=True)]
    return [Reading(subject, text, is_stale, f"It is {last.file}, of {in_bytes(last.size)}.")]


async def check_disk(league: League) -> list[Reading]:
    database = league.database
    folder = Path(database.url.database or "").parent if database.is_sqlite else league.data_dir
    try:
        free = (await asyncio.to_thread(shutil.disk_usage, folder)).free
    except OSError as error:
        return [Reading("Disk", "Its free room cannot be read.", True, f"{folder}: {error.strerror}.")]
    detail, days_left = f"{in_bytes(free)} is free in {folder}.", float("inf")
    if sizes := await database.read(store_sizes):
        (first_ms, first), (last_ms, last) = sizes[0], sizes[-1]
        detail += f" The store holds {in_bytes(last)}."
        if last_ms - first_ms < HOUR_MS:
            detail += " Its growth is known after an hour."
        else:
            daily = max(0, last - first) * DAY_MS // (last_ms - first_ms)
            detail += f" It grows by {in_bytes(daily)} a day."
            # The first hours fetch price history, so it takes a day to know the pace.
            if daily and last_ms - first_ms >= DAY_MS:
                days_left = free / daily
                detail += f" That leaves room for {days_left:,.0f} days."
    is_low = free < league.settings.min_free_mb * 10**6 or days_left < _FEWEST_DAYS_OF_ROOM
    return [Reading("Disk", "Free room is low." if is_low else "There is room.", is_low, detail)]


async def check_alerts(league: League) -> list[Reading]:
    """Never bad: a message that was lost must not keep /statusz failing after its trouble has ended."""
    if league.settings.alert_url is None:
        return [Reading("Alerts", "None is sent. Set LEAGUE_ALERT_URL.", is_note=True)]
    if (failure := league.singleton(Alerts).failure) is not None:
        return [Reading("Alerts", f"The latest failed: {failure}", is_note=True)]
    return [Reading("Alerts", "They go to LEAGUE_ALERT_URL.")]


CHECKS: tuple[Callable[[League], Awaitable[list[Reading]]], ...] = (
    check_feeds,
    check_engine,
    check_jobs,
    check_nights,
    check_venues,
    check_backups,
    check_disk,
    check_alerts,
)


async def take_readings(league: League) -> list[Reading]:
    """If the database does not answer, one reading says so in place of those that need it."""
    readings, has_answered = [], True
    deadline_s = asyncio.get_running_loop().time() + DATABASE_PATIENCE_S
    for check in CHECKS:
        try:
            async with asyncio.timeout_at(deadline_s):
                readings += await check(league)
        except (StoreError, TimeoutError):
            has_answered = False
    return readings if has_answered else [*readings, Reading(DATABASE, "It does not answer.", is_bad=True)]


def _time(at_ms: int) -> str:
    return f"{to_datetime(at_ms):%Y-%m-%d %H:%M} UTC"
