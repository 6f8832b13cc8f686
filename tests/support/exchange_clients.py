"""What the tests of the feeds put around a source: a sink that remembers, and a clock that they set."""

import asyncio
from contextlib import aclosing, asynccontextmanager

from app.clock import Clock
from app.concurrency import end
from app.venues.bybit.source import BybitSource
from app.venues.common.socket_loop import Timing
from app.venues.hyperliquid.source import HyperliquidSource
from tests.support.inprocess.world import VirtualMachine

BTC = {"bybit": "BTCUSDT", "hyperliquid": "BTC"}
ETH = {"bybit": "ETHUSDT", "hyperliquid": "ETH"}
QUICK = Timing(first_retry_s=0.01, last_retry_s=0.2)


class Recorder:
    def __init__(self):
        self.quotes, self.prints, self.reasons = [], [], []
        self.connections = 0

    def on_quote(self, quote):
        self.quotes.append(quote)

    def on_print(self, trade):
        self.prints.append(trade)

    def on_connected(self, venue):
        self.connections += 1

    def on_disconnected(self, venue, reason):
        self.reasons.append(reason)


class SetClock(Clock):
    def __init__(self, at_ms):
        super().__init__()
        self.at_ms = at_ms

    def now_ms(self):
        return self.at_ms


def clock_of(exchange):
    return Clock(machine=exchange.world and VirtualMachine(exchange.world))


def connected(exchange, venue, clock=None, timing=QUICK):
    kind = {"bybit": BybitSource, "hyperliquid": HyperliquidSource}[venue]
    return aclosing(kind(*exchange.urls(venue), clock or clock_of(exchange), timing=timing))


@asynccontextmanager
async def streaming(source, *symbols):
    sink = Recorder()
    source.watch(set(symbols))
    task = asyncio.create_task(source.stream(sink))
    try:
        yield sink
        assert not task.done()
    finally:
        await end(task)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110 - the condition belongs to another thread
            await asyncio.sleep(0.005)
