"""A source and its metered venue in a `World` that starts on a whole hour, so minutes take milliseconds.

    @on_virtual_time
    async def test_something():
        world = VirtualVenue("hyperliquid")
        await world.source.bars(...)

Only REST is served, without a socket.
"""

import asyncio
import functools
import json

import httpx

from app.clock import Clock
from app.engine.times import rfc3339
from app.venues.bybit.source import BybitSource
from app.venues.hyperliquid.source import HyperliquidSource
from tests.support.exchange_markets import HOUR_MS
from tests.support.exchange_venues import Bybit, Hyperliquid
from tests.support.inprocess import World
from tests.support.inprocess.loop import FIRST_UPTIME_MS

START_MS = 500_000 * HOUR_MS


def on_virtual_time(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        with World(rfc3339(START_MS)) as world:
            world.run(functools.partial(test, *args, **kwargs))

    return run


def elapsed_s():
    return (asyncio.get_running_loop().now_ms - FIRST_UPTIME_MS) / 1000


async def sleep_until(at_s):
    await asyncio.sleep(at_s - elapsed_s())


class _LoopClock(Clock):
    def now_ms(self):
        return START_MS + round(elapsed_s() * 1000)


class VirtualVenue:
    """Time starts at `START_MS`, a whole hour. A request takes `latency_s` to arrive, and its answer no time."""

    def __init__(self, name, markets=40):
        self.clock = _LoopClock()
        self.latency_s = 0.1
        self.retry_after = {}
        self.venue = {"bybit": Bybit, "hyperliquid": Hyperliquid}[name](name, self.clock.now_ms, markets)
        self.meter = self.venue.meters["requests"]
        self.symbols = list(self.venue.markets)[:markets]
        self.markets = [f"{name}:{symbol}" for symbol in self.symbols]
        self._kind = {"bybit": BybitSource, "hyperliquid": HyperliquidSource}[name]
        self.source = self.new_source()

    def new_source(self):
        source = self._kind("ws://127.0.0.1:0", "http://127.0.0.1:0", self.clock)
        source._rest._http = httpx.AsyncClient(transport=httpx.MockTransport(self._answer), trust_env=False)
        return source

    def settle(self, times_ms, rate="0.0001"):
        for market in self.venue.markets.values():
            market.settled.update(dict.fromkeys(times_ms, rate))

    async def _answer(self, request):
        await asyncio.sleep(self.latency_s)
        status, body = self.venue.respond(request.url.raw_path.decode(), request.content.decode())
        return httpx.Response(
            status, text=body if isinstance(body, str) else json.dumps(body), headers=self.retry_after
        )
