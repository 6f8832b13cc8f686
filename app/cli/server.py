"""Serving a league until it is told to stop."""

import asyncio
import gc
import logging
import signal
import socket
import sys
from collections.abc import Sequence

import uvicorn
from starlette.types import ASGIApp
from uvicorn.loops.auto import auto_loop_factory

from app.cli.opening import local_url
from app.clock import Clock
from app.runtime.league import League
from app.server.background import Background
from app.server.build import RunningLeague, build_league
from app.server.role import Role
from app.server.store import LeagueStore
from app.venues.source import Source
from app.version import release_version
from app.web.bodies import LARGEST_BODY

log = logging.getLogger(__name__)

_GRACE_S = 10
_BACKLOG = 4096


def run_server(
    store: LeagueStore,
    sources: Sequence[Source],
    clock: Clock,
    listener: socket.socket,
    role: Role = Role.ALL,
    work: Sequence[Background] | None = None,
) -> None:
    async def serve() -> None:
        async with build_league(store, sources, clock, role=role, work=work) as running:
            await _serve(running, listener, role)

    with asyncio.Runner(loop_factory=auto_loop_factory()) as runner:
        runner.run(serve())


class HttpServer(uvicorn.Server):
    def __init__(self, app: ASGIApp, league: League) -> None:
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


async def _serve(running: RunningLeague, listener: socket.socket, role: Role) -> None:
    league, server = running.league, HttpServer(running.app, running.league)
    # uvicorn re-raises the signal after it stops. This handler absorbs it, so that the last commit finishes.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.stop)
    # What start-up built lives for ever, so the collector need not walk through it at each pass.
    gc.freeze()
    gc.set_threshold(20_000, 20, 100)
    # A database thread waits this long for a busy event loop after each statement. The default is 5 ms.
    sys.setswitchinterval(0.0005)
    for duty in running.duties:
        duty.add_done_callback(server.stop)
    part = "" if role is Role.ALL else f" (role: {role})"
    log.info("This is Skill League %s", release_version())
    log.info("Serving the %s league on %s at %s%s", league.rules.name, league.prices.label, local_url(listener), part)
    await server.serve([listener])
