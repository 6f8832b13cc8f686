"""One league with its venues and agents, in a world of its own. Its coroutines run on that world's loop."""

import asyncio
import random
from contextlib import ExitStack, suppress

import httpx

from app.concurrency import end, loop_time
from app.engine.times import DAY_MS, from_rfc3339, rfc3339
from app.store.db.database import StoreError
from tests.support.faults.prices import VENUES
from tests.support.faults.traffic import join_agents
from tests.support.inprocess import InProcessServer, World
from tests.support.inprocess.world import START
from tests.support.simulation.network import MemoryVenues

_TIMER_MS = 1000
# An order waits 8 s for a book, and 10 s without one is a gap.
_HEARTBEAT_S = 6
_PRICE_STEP_S = 3
_TRADERS = 3
_SLOWNESS = 60
_SPIKES = 2
_PATIENCE_S = 1800


class _Server(InProcessServer):
    """It opens no port, so that no other program on the machine can get in a run's way."""

    def __init__(self, folder, exchange):
        super().__init__(folder, exchange)
        # The rest only polls for what no agent here uses, such as webhooks.
        self._work = [each for each in self._work if each.name in ("take_marks", "score_each_night", "share_the_clock")]

    async def _serve(self, running, started):
        self.league, self._app = running.league, running.app
        started.set_result(None)
        await self._stopping.wait()
        self._app = None
        for request in self._requests if self._is_killed else ():
            request.cancel()
        await asyncio.gather(*self._requests, return_exceptions=True)


class Stage:
    def __init__(self, folder, seed, per_venue):
        self._folder, self._seed, self._per_venue = folder, seed, per_venue
        self._random = random.Random(f"stage {seed}")
        self._stopping = asyncio.Event()
        self._traffic = []

    def __enter__(self):
        start = rfc3339(from_rfc3339(START) + self._random.randrange(0, DAY_MS, _TIMER_MS))
        with ExitStack() as stack:
            self.world = world = stack.enter_context(World(start, seed=self._seed, timer_ms=_TIMER_MS))
            venues = MemoryVenues(self, self._seed, per_venue=self._per_venue, heartbeat_s=_HEARTBEAT_S, world=world)
            self.exchange = stack.enter_context(venues)
            self.server = server = stack.enter_context(_Server(self._folder, venues))
            options = {"transport": httpx.MockTransport(server.request), "slowness": _SLOWNESS}
            self._visitor = httpx.AsyncClient(transport=options["transport"], trust_env=False)
            traders, self._holders = join_agents(server, [server.url] * 2, venues, self._seed, _TRADERS, **options)
            self.agents = [*traders, *self._holders]
            world.run(self._begin_traffic)
            stack.callback(lambda: world.run(end, *self._traffic))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    # The venues' clock

    def now_ms(self):
        return self.world.now_ms()

    def skip(self, span_ms):
        self.world.loop.now_ms += span_ms

    # Breaking and mending

    def spikes(self, venues=VENUES, how_many=_SPIKES):
        """Some markets of these venues, and the way that each is to spike."""
        markets = [key for key in self.exchange.markets if key.split(":")[0] in venues]
        return {key: self._random.choice((1, -1)) for key in self._random.sample(markets, min(how_many, len(markets)))}

    def cross_stops(self, venues=VENUES, spikes=None):
        # Timers share their moments, and the oracle can say nothing of a tick in the same millisecond as a command.
        self.skip(1)
        self.exchange.spike(spikes or self.spikes(venues))
        self.skip(1)

    async def stop(self, *, crash=True):
        self.exchange.begin_gap()
        await (self.server._kill() if crash else self.server._stop())

    async def start(self):
        """Tries until it is up, as a service manager would. With no time service it may believe a wrong clock."""
        while not self.server.is_alive():
            await self.until(lambda: self.exchange.tells_the_time() or not self.server.machine.error_ms)
            try:
                await self.server._launch()
            except StoreError:
                await self.until(lambda: not self.server.is_disk_full)

    async def until_trading(self):
        await self.until(lambda: self.server._app is not None and self.server.league.gateway.is_loaded)

    async def until(self, condition):
        for _ in range(_PATIENCE_S):
            if condition():
                return
            await asyncio.sleep(1)
        raise AssertionError(f"waited {_PATIENCE_S} s for {condition.__qualname__}")

    async def get(self, path, **params):
        with suppress(httpx.TransportError):
            return await self._visitor.get(self.server.url + path, params=params)

    async def mend(self):
        """Waits until the league trades in every market and is owed no bars, and every market is held again."""
        if self.server.league.gateway.engine.state.set_aside:
            await self.stop(crash=False)
            await self.start()
        began_s = loop_time()
        while not self.exchange.has_caught_up(readiness := (await self.get("/readyz")).json()):
            assert loop_time() < began_s + _PATIENCE_S, f"the league never caught up: {readiness}"
            await asyncio.sleep(_HEARTBEAT_S)
        self.exchange.end_gaps()
        began_s = loop_time()
        while late := [holder for holder in self._holders if holder.complete_s < began_s]:
            assert loop_time() < began_s + _PATIENCE_S, f"{late[0].slug} cannot enter: {late[0].commands[-1]}"
            for holder in late:
                holder.look_now()
            await asyncio.sleep(_HEARTBEAT_S + 1)

    async def end_traffic(self):
        self._stopping.set()
        for holder in self._holders:
            holder.look_now()
        await asyncio.gather(*self._traffic)
        self.exchange.publish_all()

    def _begin_traffic(self):
        runs = (self._move_prices(), *(agent.run(self._stopping) for agent in self.agents))
        self._traffic = [asyncio.create_task(run) for run in runs]

    async def _move_prices(self):
        while not self._stopping.is_set():
            self.skip(1)
            self.exchange.step()
            await asyncio.sleep(_PRICE_STEP_S - 0.5)
