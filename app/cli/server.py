"""Serving a league until it is told to stop."""

import asyncio
import gc
import logging
import signal
import socket
import sys
from collections.abc import Sequence

import uvicorn
from uvicorn.loops.auto import auto_loop_factory

from app.cli.opening import OpenedLeague
from app.cli.options import Role
from app.cli.roles import role_of
from app.concurrency import end
from app.market.clock import Clock
from app.market.source import Source
from app.operations.background import Work
from app.operations.league import League
from app.web.app import create_app, create_health_app
from app.web.bodies import LARGEST_BODY

log = logging.getLogger(__name__)

_GRACE_S = 10
_BACKLOG = 4096


def run_server(opened: OpenedLeague, sources: Sequence[Source], clock: Clock, extra_work: Sequence[Work] = ()) -> None:
    with asyncio.Runner(loop_factory=auto_loop_factory()) as runner:
        runner.run(_serve(opened, sources, clock, extra_work))


class _Server(uvicorn.Server):
    def __init__(self, league: League, role: Role) -> None:
        app = create_app(league) if role in (Role.ALL, Role.API) else create_health_app(league)
        config = uvicorn.Config(
            app,
            log_config=None,
            # uvicorn would log clients' addresses, and believe X-Forwarded-For from loopback.
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=_BACKLOG,
            ws_max_size=LARGEST_BODY,
            timeout_graceful_shutdown=_GRACE_S,
        )
        super().__init__(config)
        self._league = league

    def stop(self, *_: object) -> None:
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._league.closing.set()
        await super().shutdown(sockets)


async def _serve(opened: OpenedLeague, sources: Sequence[Source], clock: Clock, extra_work: Sequence[Work]) -> None:
    """Requests end first, then the background work, and last the engine, which commits what is left."""
    async with role_of(opened, sources, clock, extra_work) as (league, duties):
        server = _Server(league, opened.role)
        # uvicorn raises a signal again once it has stopped. This takes it, so that the last commit is not cut short.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.stop)
        # What start-up built lives for ever, so the collector need not walk through it at each pass.
        gc.freeze()
        gc.set_threshold(20_000, 20, 100)
        # A database thread waits this long for a busy event loop after each statement. The default is 5 ms.
        sys.setswitchinterval(0.0005)
        tasks = [asyncio.create_task(duty()) for duty in duties]
        for task in tasks:
            task.add_done_callback(server.stop)
        part = "" if opened.role is Role.ALL else f" (role: {opened.role})"
        log.info("Serving the %s league on %s at %s%s", league.rules.name, league.prices.label, opened.local_url, part)
        try:
            await server.serve([opened.listener])
        finally:
            for task in reversed(tasks):
                await end(task)
        for task in tasks:
            if not task.cancelled():
                task.result()
