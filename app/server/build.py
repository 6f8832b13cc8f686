"""The one place that assembles a league: its ASGI application, and the duties of its role."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from starlette.types import ASGIApp

from app.clock import Clock
from app.concurrency import end, together, wait_at_most
from app.engine.times import HOUR_MS
from app.leaderboard.nightly.child import score_in_child
from app.runtime.bus.messages import RedisNames
from app.runtime.bus.relay import Relay
from app.runtime.bus.remote import RemoteEngine
from app.runtime.command_gateway import CommandGateway, MarketData
from app.runtime.engine_service import EngineService
from app.runtime.league import League, ScoreNight
from app.runtime.standby import whenever_leading
from app.runtime.tasks import repeat
from app.server.background import BACKGROUND_WORK, Background
from app.server.role import Role
from app.server.store import LeagueStore
from app.store.db.ownership import Duty as LeasedDuty
from app.store.db.ownership import Lease
from app.store.queries.trading import latest_seen_ms
from app.venues.source import Source
from app.web.app import create_app, create_health_app
from app.web.mcp import live_mcp_app, run_mcp_app

log = logging.getLogger(__name__)

Duty = Callable[[], Coroutine[Any, Any, None]]

_RESTART_PAUSE_S = 5
# Jobs use the engine's clock and prices, so they wait this long for its first status before starting.
_ENGINE_PATIENCE_S = 15
# Beyond this, only an engine can tell a long outage from a wrong clock.
_UNCONFIRMED_TIME_MS = HOUR_MS


@dataclass(frozen=True)
class RunningLeague:
    league: League
    app: ASGIApp
    # A duty ends only by failing. Leaving `build_league` then raises its error.
    duties: Sequence[asyncio.Task[None]]


@asynccontextmanager
async def build_league(
    store: LeagueStore,
    sources: Sequence[Source],
    clock: Clock,
    *,
    role: Role = Role.ALL,
    work: Sequence[Background] | None = None,
    score_night: ScoreNight = score_in_child,
) -> AsyncIterator[RunningLeague]:
    """Runs a league that shares nothing with any other. `work` is its background work, by default all of it.

    On leaving, that work ends first, and then the engine, which commits what is left. The sources are closed.
    """
    database, rules, prices = store.database, store.identity.rules, store.identity.prices
    names, venues = RedisNames(store.id), tuple(source.venue for source in sources)
    # On SQLite there is only ever one process, and so no bus.
    url = None if database.is_sqlite or not store.settings.redis_url else store.settings.redis_url.get_secret_value()
    work = BACKGROUND_WORK if work is None else work
    async with AsyncExitStack() as stack:
        for source in sources:
            stack.push_async_callback(source.aclose)

        def when_leading(name: LeasedDuty, duty: Duty) -> Duty:
            return partial(whenever_leading, name, stack.enter_context(Lease(database, name)), duty, leading)

        gateway: CommandGateway
        market_data: MarketData
        remote = None
        if role in (Role.ALL, Role.ENGINE):
            market_data = service = EngineService(database, store.identity, sources, clock, store.settings.history_days)
            gateway, leading = service.writer, service.writer.metrics.leading
            relay = None if url is None else Relay(url, names, service, clock)
            if role is Role.ALL:
                await service.start()
                leading.labels("engine").set(1)
                duties: list[Duty] = [partial(_trade, service, relay)]
            else:
                duties = [when_leading("engine", partial(_take_over, service, relay))]
        else:
            assert url is not None
            gateway = market_data = remote = RemoteEngine(url, names, database, rules, venues, clock)
            await remote.start()
            duties, leading = [remote.run], remote.metrics.leading
        league = League(
            store.settings,
            store.secret,
            rules,
            prices,
            clock,
            database,
            venues,
            gateway,
            market_data,
            score_night,
            data_dir=store.data_dir,
        )
        await stack.enter_async_context(league.resources)

        serves_agents = role in (Role.ALL, Role.API)
        app = create_app(league) if serves_agents else create_health_app(league)
        if serves_agents:
            duties += [league.singleton(live_mcp_app).run, league.singleton(run_mcp_app).run]
            duties += [partial(_keep_running, league, work, "api")]
        if role in (Role.ALL, Role.JOBS):
            jobs = partial(_do_jobs, league, work, remote)
            if database.is_sqlite:
                leading.labels("jobs").set(1)
            duties.append(jobs if database.is_sqlite else when_leading("jobs", jobs))

        tasks = [asyncio.create_task(duty()) for duty in duties]
        for task in tasks:
            stack.push_async_callback(end, task)
        # Each duty takes its first step before the first request.
        await asyncio.sleep(0)
        yield RunningLeague(league, app, tasks)
    for task in tasks:
        if not task.cancelled():
            task.result()


async def _take_over(service: EngineService, relay: Relay | None) -> None:
    await service.start()
    await _trade(service, relay)


async def _trade(service: EngineService, relay: Relay | None) -> None:
    """The relay stops after the engine, so that it can send the replies of the last commit."""
    relaying = [] if relay is None else [asyncio.create_task(repeat("The relay to Redis", 1, relay.run))]
    try:
        await service.run()
    finally:
        await end(*relaying)


async def _do_jobs(league: League, work: Sequence[Background], remote: RemoteEngine | None) -> None:
    if remote is not None:
        await wait_at_most(_ENGINE_PATIENCE_S, remote.heard.wait())
        seen_ms = await league.database.read(latest_seen_ms)
        if not remote.heard.is_set() and seen_ms and abs(league.clock.now_ms() - seen_ms) > _UNCONFIRMED_TIME_MS:
            log.warning("This machine's clock is far from the latest stored price, so jobs wait for an engine")
            await remote.heard.wait()
    await _keep_running(league, work, "jobs")


async def _keep_running(league: League, work: Sequence[Background], role: str) -> None:
    running = (repeat(each.name, _RESTART_PAUSE_S, partial(each.run, league)) for each in work if each.role == role)
    # With no work at all, this must still not end.
    await together(*running, asyncio.Event().wait())
