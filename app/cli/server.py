"""Putting a league together and serving it until it is told to stop."""

import asyncio
import gc
import logging
import signal
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import uvicorn

from app.cli.logs import start_logging
from app.market.clock import Clock
from app.market.source import Source
from app.operations.background import Work
from app.operations.catalogue import all_background_work
from app.operations.league import League
from app.runtime.floor import Floor
from app.runtime.tasks import repeat
from app.settings import Settings, SetupError
from app.store.database import Database
from app.store.identity import Identity, claim_identity
from app.store.opening import open_store, read_secret
from app.store.ownership import sole_engine
from app.web.app import create_app
from app.web.bodies import LARGEST_BODY

log = logging.getLogger(__name__)

_GRACE_S = 10
_RESTART_PAUSE_S = 5
_BACKLOG = 4096
_UNREAD_TIMEOUT_MS = 40_000
_OPEN_FILES = 65_536


@dataclass(frozen=True)
class OpenedLeague:
    """A store that this process alone may write, and a socket that is bound but not yet listening."""

    settings: Settings
    identity: Identity
    database: Database
    secret: bytes
    listener: socket.socket

    @property
    def local_url(self) -> str:
        host, port = self.listener.getsockname()[:2]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def opened_league(
    settings: Settings, data_dir: Path, identity: Identity, host: str, port: int
) -> Iterator[OpenedLeague]:
    start_logging()
    _allow_many_sockets()
    with ExitStack() as stack:
        database = stack.enter_context(closing(open_store(settings, data_dir)))
        stack.enter_context(sole_engine(database))
        listener = stack.enter_context(_bind(host, port))
        with database.writing() as session:
            claim_identity(session, identity)
        yield OpenedLeague(settings, identity, database, read_secret(settings, data_dir), listener)


def run_server(opened: OpenedLeague, sources: Sequence[Source], clock: Clock, extra_work: Sequence[Work] = ()) -> None:
    floor = Floor(opened.database, opened.identity, sources, clock)
    league = League(
        settings=opened.settings,
        secret=opened.secret,
        rules=opened.identity.rules,
        prices=opened.identity.prices,
        clock=clock,
        database=opened.database,
        venues=tuple(source.venue for source in sources),
        desk=floor.writer,
        board=floor,
    )
    config = uvicorn.Config(
        create_app(league),
        log_config=None,
        # uvicorn would log clients' addresses, and believe X-Forwarded-For from loopback.
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=_BACKLOG,
        ws_max_size=LARGEST_BODY,
        timeout_graceful_shutdown=_GRACE_S,
    )
    with asyncio.Runner(loop_factory=config.get_loop_factory()) as runner:
        runner.run(_serve(opened, league, floor, _Server(config, league), extra_work))


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, league: League) -> None:
        super().__init__(config)
        self._league = league

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._league.closing.set()
        await super().shutdown(sockets)


async def _serve(
    opened: OpenedLeague, league: League, floor: Floor, server: uvicorn.Server, extra_work: Sequence[Work]
) -> None:
    def stop(*_: object) -> None:
        server.should_exit = True

    # uvicorn raises a signal again once it has stopped. This takes it, so that the last commit is not cut short.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    await floor.start()
    # What start-up built lives for ever, so the collector need not walk through it at each pass.
    gc.freeze()
    gc.set_threshold(20_000, 20, 100)
    trading = asyncio.create_task(floor.run())
    trading.add_done_callback(stop)
    works = [each.run for each in all_background_work()] + list(extra_work)
    tasks = [asyncio.create_task(repeat(work.__name__, _RESTART_PAUSE_S, partial(work, league))) for work in works]
    log.info("Serving the %s league on %s at %s", league.rules.name, league.prices.label, opened.local_url)
    try:
        await server.serve([opened.listener])
    finally:
        for task in (*tasks, trading):
            task.cancel()
        await asyncio.gather(*tasks, trading, return_exceptions=True)
    if not trading.cancelled():
        trading.result()


def _allow_many_sockets() -> None:
    """The usual soft limit of 1,024 open files is below the league's own bounds on sockets and long polls."""
    with suppress(ImportError, OSError, ValueError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        most = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))


def _bind(host: str, port: int) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if hasattr(socket, "TCP_USER_TIMEOUT"):
            # Accepted sockets inherit it. Without it a client that has stopped reading keeps its socket for ever.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNREAD_TIMEOUT_MS)
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise SetupError(f"Cannot listen on {host} port {port}: {error.strerror}. Give another --port.") from error
    return listener
