"""The share of a core that depth takes at 80 markets, from the socket to the books, in processor time.

    python -m benchmarks.depth RECORDING

RECORDING is that of `benchmarks.stream`, with `orderbook.200` topics. Another process plays its books at their own
pace, repeated to make 40 Bybit markets. It also sends 40 Hyperliquid markets a simulated 20-level book twice a second,
ten times as often as that venue does. Nothing else is sent, so all of this process's time is put down to depth.
"""

import argparse
import asyncio
import json
import multiprocessing
import time
from collections import defaultdict
from contextlib import suppress
from itertools import cycle
from multiprocessing.connection import Connection
from pathlib import Path

from uvicorn.loops.auto import auto_loop_factory
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed

from app.clock import Clock
from app.concurrency import end
from app.venues.bybit.source import BybitSource
from app.venues.first_quote import FirstQuote
from app.venues.hyperliquid.source import HyperliquidSource
from benchmarks.stream import recorded_frames

SYMBOLS = [f"M{number}" for number in range(40)]
WARM_UP_S, MEASURED_S = 3, 20

# Each frame, after the milliseconds at which it is due.
Schedule = list[tuple[int, str]]


def bybit_frames(path: Path) -> Schedule:
    books = defaultdict(list)
    for message in map(json.loads, recorded_frames(path)):
        if message.get("topic", "").startswith("orderbook.200."):
            books[message["topic"]].append(message)
    return sorted(
        (each["ts"] - messages[0]["ts"] + 2 * number, json.dumps(each | {"topic": f"orderbook.200.{symbol}"}))
        for (number, symbol), messages in zip(enumerate(SYMBOLS), cycle(books.values()))
        for each in messages
    )


def hyperliquid_frames() -> Schedule:
    levels = [[{"px": f"{100 + sign * n / 100:.2f}", "sz": "12.5", "n": 2} for n in range(1, 21)] for sign in (-1, 1)]
    return [
        (at_ms, json.dumps({"channel": "l2Book", "data": {"coin": coin, "time": at_ms + 1, "levels": levels}}))
        for at_ms, coin in zip(range(0, 40_000, 500 // len(SYMBOLS)), cycle(SYMBOLS))
    ]


def run_venues(schedules: dict[str, Schedule], port_out: Connection) -> None:
    async def play(socket: ServerConnection) -> None:
        began_s = time.monotonic()
        with suppress(ConnectionClosed):
            for due_ms, frame in schedules[socket.request.path]:
                await asyncio.sleep(began_s + due_ms / 1000 - time.monotonic())
                await socket.send(frame)

    async def run() -> None:
        async with serve(play, "127.0.0.1", 0, compression=None, max_queue=None) as server:
            port_out.send(server.sockets[0].getsockname()[1])
            await server.serve_forever()

    asyncio.run(run())


async def share_of_a_core(port: int) -> float:
    clock, address = Clock(), f"127.0.0.1:{port}"
    kinds = (BybitSource, HyperliquidSource)
    sources = [kind(f"ws://{address}/{kind.venue}", f"http://{address}", clock) for kind in kinds]
    for source in sources:
        source.watch_depth()
        source.watch(set(SYMBOLS))
    streams = [asyncio.create_task(source.stream(FirstQuote(clock))) for source in sources]

    def stamps_ms() -> list[int]:
        return [source.book(symbol, 1, 1).at_ms for source in sources for symbol in SYMBOLS]

    await asyncio.sleep(WARM_UP_S)
    first_ms, began_s, used_s = stamps_ms(), time.monotonic(), time.process_time()
    await asyncio.sleep(MEASURED_S)
    share = (time.process_time() - used_s) / (time.monotonic() - began_s)
    least_s = min(last - first for first, last in zip(first_ms, stamps_ms(), strict=True)) / 1000
    assert least_s > MEASURED_S - 2, f"a book moved on by only {least_s} s"
    await end(*streams)
    for source in sources:
        await source.aclose()
    return share


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    schedules = {"/bybit": bybit_frames(parser.parse_args().recording), "/hyperliquid": hyperliquid_frames()}
    port_in, port_out = multiprocessing.Pipe(duplex=False)
    venues = multiprocessing.Process(target=run_venues, args=(schedules, port_out), daemon=True)
    venues.start()
    try:
        with asyncio.Runner(loop_factory=auto_loop_factory()) as runner:
            share = runner.run(share_of_a_core(port_in.recv()))
    finally:
        venues.terminate()
    rate = sum(len(frames) / frames[-1][0] * 1000 for frames in schedules.values())
    print(f"{2 * len(SYMBOLS)} markets, {rate:.0f} frames a second: {share:.1%} of a core")


if __name__ == "__main__":
    main()
