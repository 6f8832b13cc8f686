"""A league in the test's own process, with the interface of `Server`."""

import asyncio
import logging
from contextlib import closing
from contextvars import ContextVar
from functools import partial
from types import SimpleNamespace
from unittest import mock

import httpx

from app import clock as clock_module
from app.cli.logs import formatter_for
from app.cli.opening import bind
from app.cli.rulebook_option import rulebook_for_store
from app.cli.server import HttpServer
from app.clock import Clock
from app.concurrency import end
from app.leaderboard.nightly.child import score_in_thread
from app.server.background import BACKGROUND_WORK
from app.server.build import build_league
from app.server.store import claim_store
from app.settings import Settings
from app.store.db.database import database_url
from app.store.db.ownership import sole_engine
from app.store.db.schema import migrate
from app.store.identity import LIVE_PRICES, Identity
from app.venues.live import live_sources
from tests.support.inprocess.database import LoopDatabase
from tests.support.inprocess.world import VirtualMachine
from tests.support.server import BaseServer

_REQUEST_TIMEOUT_S = 120
# The server that the running task belongs to.
_OWNER = ContextVar("server", default=None)


class InProcessServer(BaseServer):
    """Runs `build_league` with the real venue adapters, in the world of its exchange.

    `http` calls the application directly, and `url` is a real port for every other client. While it is up, `league` is
    the `League` and `database` its `LoopDatabase`. `machine.error_ms` steps its wall clock. The snapshot job, which
    fetches thousands of bars, runs only with `snapshots`.
    """

    def __init__(self, folder, exchange, env=None, *, rulebook="open", snapshots=False):
        super().__init__(folder, exchange.env | (env or {}), _Transport(self))
        self.exchange, self.world, self.machine = exchange, exchange.world, VirtualMachine(exchange.world)
        self.league = self.database = None
        self.rulebook = rulebook
        self._work = [each for each in BACKGROUND_WORK if snapshots or each.name != "build_snapshots"]
        self._lines, self._requests = [], {}
        self._life = self._app = self._stopping = None
        self._is_killed = self.is_disk_full = False

    @property
    def log(self):
        return "".join(self._lines)

    def is_alive(self):
        return self._life is not None and not self._life.done()

    def launch(self):
        self.world.run(self._launch)

    def stop(self):
        """Lets requests end and the engine commit what is left. Raises the error of a duty that has failed."""
        self.world.run(self._stop)
        return 0

    def kill(self):
        """A crash: nothing more is stored, and requests in flight lose their connection."""
        if self._life is not None:
            self.world.run(self._kill)

    def restart(self, down_s=0):
        self.kill()
        self.world.jump(down_s)
        self.start()

    def on_its_machine(self):
        """Within this context, a new `Clock` reads this server's machine."""
        return mock.patch.object(clock_module, "Machine", return_value=self.machine)

    def run_here(self, *arguments, input=None):
        """The command reads this server's machine clock, which stands still unless `nightly` waits for a quote."""
        world_time = SimpleNamespace(monotonic=self.world.loop.time, sleep=self.world.advance)
        with (
            self.on_its_machine(),
            mock.patch("app.leaderboard.nightly.quotes.time", world_time),
            # At a low priority it would wait for every other test on the machine.
            mock.patch("app.leaderboard.nightly.run._NICENESS", 0),
        ):
            return super().run_here(*arguments, input=input)

    run = run_here

    async def request(self, request):
        """Answers an `httpx.Request`. Await it on the world's loop to have many in flight, in a repeatable order."""
        if self._app is None:
            raise httpx.ConnectError("the server is down", request=request)
        answering = asyncio.create_task(self._answer(self._app, request))
        self._requests[answering] = request
        answering.add_done_callback(self._requests.pop)
        if not (await asyncio.wait([answering], timeout=_REQUEST_TIMEOUT_S))[0]:
            await end(answering)
            raise httpx.ReadTimeout("the server did not answer", request=request)
        if answering.cancelled():
            raise httpx.ReadError("the server was killed", request=request)
        return answering.result()

    async def _answer(self, app, request):
        _OWNER.set(self)
        response = await httpx.ASGITransport(app, raise_app_exceptions=True).handle_async_request(request)
        body = b"".join([chunk async for chunk in response.stream])
        return httpx.Response(response.status_code, headers=response.headers, stream=httpx.ByteStream(body))

    async def _launch(self):
        assert not self.is_alive(), "the server is already running"
        started = asyncio.get_running_loop().create_future()
        self._stopping, self._is_killed = asyncio.Event(), False
        self._life = asyncio.create_task(self._live(started))
        await asyncio.wait([started, self._life], return_when=asyncio.FIRST_COMPLETED)
        if self._life.done():
            await self._stop()

    async def _live(self, started):
        _OWNER.set(self)
        settings = Settings(**{name.removeprefix("LEAGUE_").lower(): value for name, value in self.env.items()})
        clock, identity = (
            Clock(machine=self.machine),
            Identity(rulebook_for_store(str(self.rulebook), settings, self.data_dir), LIVE_PRICES),
        )
        self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.database = database = LoopDatabase(database_url(settings, self.data_dir), lambda: self.is_disk_full)
        with closing(_Log(self, settings)), closing(database), sole_engine(database):
            migrate(database)
            store = claim_store(database, settings, self.data_dir, identity, clock.now_ms())
            sources = live_sources(settings, identity.rules, clock)
            async with build_league(store, sources, clock, work=self._work, score_night=score_in_thread) as running:
                for duty in running.duties:
                    duty.add_done_callback(lambda _, stopping=self._stopping: stopping.set())
                await self._serve(running, started)

    async def _serve(self, running, started):
        port = HttpServer(partial(self._answer_in_real_time, running.app), running.league)
        port.config.interface, port.config.lifespan = "asgi3", "off"
        port.config.load()
        port.lifespan = port.config.lifespan_class(port.config)
        with bind("127.0.0.1", self.port) as listener:
            await port.startup([listener])
            self.league, self._app = running.league, running.app
            started.set_result(None)
            await self._stopping.wait()
            self._app = None
            if self._is_killed:
                port.servers[0].close()
                for connection in list(port.server_state.connections):
                    connection.transport.abort()
                await end(*self._requests, *port.server_state.tasks)
            else:
                await port.shutdown([listener])
                await asyncio.gather(*self._requests, return_exceptions=True)

    async def _answer_in_real_time(self, app, scope, receive, send):
        _OWNER.set(self)
        with self.world.waited_for("flow"):
            await app(scope, receive, send)

    async def _stop(self):
        life, self._life = self._life, None
        self._stopping.set()
        await life

    async def _kill(self):
        self._is_killed = True
        self.database.cut_off()
        await self._stop()


class _Transport(httpx.BaseTransport):
    def __init__(self, server):
        self._server = server

    def handle_request(self, request):
        request.read()
        return self._server.world.run(self._server.request, request)


class _Log(logging.Handler):
    """What the server's own tasks log, as the real one would write it."""

    def __init__(self, server, settings):
        super().__init__()
        self._server = server
        self.setFormatter(formatter_for(settings, on_terminal=False))
        logging.getLogger("app").setLevel(logging.INFO)
        logging.getLogger().addHandler(self)

    def emit(self, record):
        if _OWNER.get() is self._server and not self._server._is_killed:
            self._server._lines.append(self.format(record) + "\n")

    def close(self):
        logging.getLogger().removeHandler(self)
        super().close()
