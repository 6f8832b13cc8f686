"""What each role runs beside its HTTP server."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any

from app.cli.opening import OpenedLeague
from app.cli.options import Role
from app.concurrency import end, together
from app.engine.times import HOUR_MS
from app.market.clock import Clock
from app.market.source import Source
from app.operations.background import Work
from app.operations.catalogue import all_background_work
from app.operations.league import League
from app.runtime.bus.messages import Names
from app.runtime.bus.relay import Relay
from app.runtime.bus.remote import RemoteEngine
from app.runtime.desk import Board, Desk
from app.runtime.floor import Floor
from app.runtime.metrics import LEADING
from app.runtime.standby import whenever_leading
from app.runtime.tasks import repeat
from app.store.ownership import Lease
from app.store.trading import latest_seen_ms

log = logging.getLogger(__name__)

Duty = Callable[[], Coroutine[Any, Any, None]]

_RESTART_PAUSE_S = 5
# Jobs go by the engine's clock and prices, so they give it this long to be heard before they start without it.
_ENGINE_PATIENCE_S = 15
# Beyond this, only an engine can tell a long outage from a wrong clock.
_UNCONFIRMED_TIME_MS = HOUR_MS


@asynccontextmanager
async def role_of(
    opened: OpenedLeague, sources: Sequence[Source], clock: Clock, extra_work: Sequence[Work]
) -> AsyncIterator[tuple[League, list[Duty]]]:
    """The league as this role sees it, and its duties, which are to be ended from the last to the first."""
    role, database, url = opened.role, opened.database, opened.redis_url
    names, venues = Names(opened.store_id), tuple(source.venue for source in sources)
    async with AsyncExitStack() as stack:
        for source in sources:
            stack.push_async_callback(source.aclose)
        duties: list[Duty] = []
        remote = None
        if role in (Role.ALL, Role.ENGINE):
            floor = Floor(database, opened.identity, sources, clock)
            league = _league(opened, venues, clock, floor.writer, floor)
            relay = None if url is None else Relay(url, names, floor, clock)
            if role is Role.ALL:
                await floor.start()
                LEADING.labels("engine").set(1)
                duties.append(partial(_trade, floor, relay))
            else:
                lease = stack.enter_context(Lease(database, "engine"))
                duties.append(partial(whenever_leading, "engine", lease, partial(_take_over, floor, relay)))
        else:
            assert url is not None
            remote = RemoteEngine(url, names, database, opened.identity.rules, venues, clock)
            league = _league(opened, venues, clock, remote, remote)
            await remote.start()
            duties.append(remote.run)

        if role in (Role.ALL, Role.API):
            duties.append(partial(_keep_running, league, [*_work_of("api"), *extra_work]))
        if role in (Role.ALL, Role.JOBS):
            jobs = partial(_do_jobs, league, remote)
            if database.is_sqlite:
                LEADING.labels("jobs").set(1)
                duties.append(jobs)
            else:
                duties.append(partial(whenever_leading, "jobs", stack.enter_context(Lease(database, "jobs")), jobs))
        yield league, duties


def _league(opened: OpenedLeague, venues: tuple[str, ...], clock: Clock, desk: Desk, board: Board) -> League:
    rules, prices = opened.identity.rules, opened.identity.prices
    return League(opened.settings, opened.secret, rules, prices, clock, opened.database, venues, desk, board)


async def _take_over(floor: Floor, relay: Relay | None) -> None:
    await floor.start()
    await _trade(floor, relay)


async def _trade(floor: Floor, relay: Relay | None) -> None:
    """The relay ends after the floor, so that it can pass on the answers of the last commit."""
    relaying = [] if relay is None else [asyncio.create_task(repeat("The relay to Redis", 1, relay.run))]
    try:
        await floor.run()
    finally:
        await end(*relaying)


async def _do_jobs(league: League, remote: RemoteEngine | None) -> None:
    if remote is not None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_ENGINE_PATIENCE_S):
                await remote.heard.wait()
        seen_ms = await league.database.read(latest_seen_ms)
        if not remote.heard.is_set() and seen_ms and abs(league.clock.now_ms() - seen_ms) > _UNCONFIRMED_TIME_MS:
            log.warning("This machine's clock is far from the latest stored price, so jobs wait for an engine")
            await remote.heard.wait()
    await _keep_running(league, _work_of("jobs"))


def _work_of(role: str) -> list[Work]:
    return [each.run for each in all_background_work() if each.role == role]


async def _keep_running(league: League, works: Sequence[Work]) -> None:
    await together(*(repeat(work.__name__, _RESTART_PAUSE_S, partial(work, league)) for work in works))
