"""More commands than the league can hold, wave after wave: how fast it refuses, its memory, and whether stops fire.

    python -m benchmarks.overload [--postgres]

Agents move their stops in a simulated market whose book comes only every few seconds, so the queue fills between two
books. Those who are refused ignore Retry-After and try again at once. It needs a limit of over 10,000 open files.
"""

import asyncio
import json
import resource
import statistics
import time
from contextlib import suppress

import uvloop

from app.runtime.command_gateway import MOST_PENDING
from app.store.db.database import Database
from app.store.queries.trading import trades_before
from benchmarks.load import bare_rate, bare_server, request
from benchmarks.population import BIDS, ETH, Population, empty_league, key_of, memory_mib, wants_postgres
from tests.support.exchange import Exchange
from tests.support.server import Server

AGENTS = 256
EXCESS = 64
WAVES = 12
WAVE_S = 6
MEASURED_S = 1


class Flood:
    def __init__(self) -> None:
        self.accepted = 0
        self.refusals_s: list[float] = []
        self.hands: list[asyncio.Task[None]] = []

    async def add(self, port: int, raw: bytes) -> None:
        self.hands.append(asyncio.create_task(self._send(*await asyncio.open_connection("127.0.0.1", port), raw)))

    async def _send(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, raw: bytes) -> None:
        with suppress(asyncio.CancelledError):
            while True:
                sent_s = time.perf_counter()
                writer.write(raw)
                head = await reader.readuntil(b"\r\n\r\n")
                body = await reader.readexactly(int(head.partition(b"content-length: ")[2].partition(b"\r")[0]))
                if head[9:12] == b"200":
                    self.accepted += 1
                else:
                    assert (head[9:12], b"retry-after: " in head) == (b"503", True), head + body
                    if b"more commands waiting" in body:
                        self.refusals_s.append(time.perf_counter() - sent_s)
        writer.close()


async def overload(server: Server, database: Database, exchange: Exchange, positions: list[str]) -> float:
    """Returns the median seconds that a refusal takes."""
    flood, refusals_s, memories_mib, stops_s = Flood(), [], [], []
    for wave in range(WAVES):
        server.join().enter(stop=99_000 - 100 * wave)
    idle_mib = memory_mib(server, "VmRSS")

    def send_book() -> None:
        exchange.silence("bybit", "ETHUSDT", silent=False)
        exchange.quote("bybit", "ETHUSDT", BIDS[ETH], BIDS[ETH] + 1)
        exchange.silence("bybit", "ETHUSDT")

    for number in range(MOST_PENDING + EXCESS):
        agent, body = number % AGENTS, json.dumps({"stop": 2950 + number // AGENTS}).encode()
        await flood.add(server.port, request("PATCH", f"/api/positions/{positions[agent]}", body, key_of(agent + 1)))
        if number % 1000 == 0:
            await asyncio.to_thread(send_book)
    for wave in range(WAVES):
        await asyncio.to_thread(send_book)
        await asyncio.sleep(WAVE_S - MEASURED_S)
        flood.refusals_s.clear()
        began_s, bid = time.perf_counter(), 99_000 - 100 * wave
        await asyncio.to_thread(exchange.quote, "bybit", "BTCUSDT", bid, bid + 1)
        while not await database.read(trades_before, AGENTS + 1 + wave, None, 1):
            assert time.perf_counter() - began_s < 60, "a stop did not fire"
            await asyncio.sleep(0.01)
        stops_s.append(time.perf_counter() - began_s)
        await asyncio.sleep(MEASURED_S - stops_s[-1])
        refusals_s += flood.refusals_s
        memories_mib.append(memory_mib(server))
    for hand in flood.hands:
        hand.cancel()
    await asyncio.gather(*flood.hands)
    assert refusals_s, "the queue never filled"

    early_mib, last_mib = memories_mib[WAVES // 3 - 1], memories_mib[-1]
    print(f"{len(flood.hands):,} connections for {WAVES * WAVE_S} s, {flood.accepted:,} commands accepted")
    print(f"memory: {idle_mib:.0f} MiB idle, peak {early_mib:.0f} MiB after a third of the time")
    print(f"        and {last_mib:.0f} MiB at the end: {last_mib / early_mib:.2f} times")
    print(f"{WAVES} stops, stored after {statistics.median(stops_s):.2f} s (median), {max(stops_s):.2f} s (worst)")
    return statistics.median(refusals_s)


def main() -> None:
    postgres = wants_postgres(__doc__)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with bare_server() as port:
        bare_s = EXCESS / bare_rate(port, "POST", 4, EXCESS)
    with Exchange(heartbeat_s=0.1) as exchange, empty_league(exchange.env, postgres=postgres) as (server, database):
        entered = Population(database, AGENTS, BIDS).enter(ETH)
        server.start()
        refusal_s = uvloop.run(overload(server, database, exchange, [each.position.id for each in entered]))
    print(f"a 503 to {EXCESS} at once: {refusal_s * 1000:.0f} ms, {refusal_s / bare_s:.1f} times a bare Starlette POST")


if __name__ == "__main__":
    main()
