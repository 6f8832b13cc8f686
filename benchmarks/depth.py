"""The share of a core that depth adds to the feeds at 80 markets, from the socket to the books, in processor time.

    python -m benchmarks.depth RECORDING

RECORDING is that of `benchmarks.stream`, with `orderbook.200` topics. Another process plays it at its own pace,
repeated to make 40 Bybit markets. It also sends 40 Hyperliquid markets simulated books: the fast one twice a second,
and the deep one every 2 s. Rounds with and without depth alternate.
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
from statistics import mean

from uvicorn.loops.auto import auto_loop_factory
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed

from app.clock import Clock
from app.concurrency import end
from app.venues.bybit.source import BybitSource
from app.venues.first_quote import FirstQuote
from app.venues.hyperliquid.source import HyperliquidSource
from benchmarks.stream import Message, as_subscribed, recorded_frames

SYMBOLS = [f"M{number}" for number in range(40)]
ROUNDS, WARM_UP_S, MEASURED_S = 3, 2, 10

# Each frame, after the milliseconds at which it is due.
Schedule = list[tuple[int, str]]


def bybit_frames(messages: list[Message], began_ms: int) -> Schedule:
    by_symbol = defaultdict(list)
    for message in messages:
        channel, _, symbol = message["topic"].rpartition(".")
        by_symbol[symbol].append((channel, message))
    # The copies are spread out, so that they do not share a wake-up more often than real markets would.
    return [
        (each["ts"] - began_ms + 7 * number, json.dumps(each | {"topic": f"{channel}.{symbol}"}))
        for (number, symbol), recorded in zip(enumerate(SYMBOLS), cycle(by_symbol.values()))
        for channel, each in recorded
    ]


def hyperliquid_frames(depth: int, every_ms: int) -> Schedule:
    levels = [[{"px": f"{100 + sign * n / 100:.2f}", "sz": "12.5"} for n in range(1, depth + 1)] for sign in (-1, 1)]
    return [
        (at_ms, json.dumps({"channel": "l2Book", "data": {"coin": coin, "time": at_ms, "levels": levels}}))
        for at_ms, coin in zip(range(1, 40_000, every_ms // len(SYMBOLS)), cycle(SYMBOLS))
    ]


def schedules_of(path: Path) -> dict[str, Schedule]:
    """By the socket's path."""
    messages = [message for message in map(json.loads, recorded_frames(path)) if "topic" in message]
    deep = [message for message in messages if message["topic"].startswith("orderbook.200.")]
    began_ms = deep[0]["ts"]
    bybit, hyperliquid = bybit_frames(list(as_subscribed(messages)), began_ms), hyperliquid_frames(5, 500)
    return {
        "/bybit/False": bybit,
        "/bybit/True": bybit + bybit_frames(deep, began_ms),
        "/hyperliquid/False": hyperliquid,
        "/hyperliquid/True": hyperliquid + hyperliquid_frames(20, 2000),
    }


def run_venues(schedules: dict[str, Schedule], port_out: Connection) -> None:
    async def play(socket: ServerConnection) -> None:
        frames, began_s = sorted(schedules[socket.request.path], key=lambda frame: frame[0]), time.monotonic()
        with suppress(ConnectionClosed):
            for due_ms, frame in frames:
                await asyncio.sleep(began_s + due_ms / 1000 - time.monotonic())
                await socket.send(frame)

    async def run() -> None:
        async with serve(play, "127.0.0.1", 0, compression=None, max_queue=None) as server:
            port_out.send(server.sockets[0].getsockname()[1])
            await server.serve_forever()

    asyncio.run(run())


async def share_of_a_core(port: int, has_depth: bool) -> float:
    clock, address = Clock(), f"127.0.0.1:{port}"
    kinds = (BybitSource, HyperliquidSource)
    sources = [kind(f"ws://{address}/{kind.venue}/{has_depth}", f"http://{address}", clock) for kind in kinds]
    for source in sources:
        if has_depth:
            source.watch_depth()
        source.watch(set(SYMBOLS))
    streams = [asyncio.create_task(source.stream(FirstQuote(clock))) for source in sources]
    await asyncio.sleep(WARM_UP_S)
    began_s, used_s = time.monotonic(), time.process_time()
    await asyncio.sleep(MEASURED_S)
    share = (time.process_time() - used_s) / (time.monotonic() - began_s)
    if has_depth:
        depths = {len(list(source.book(symbol, 1, 1).levels)) for source in sources for symbol in SYMBOLS}
        assert min(depths) == 20, "a book was lost"
    await end(*streams)
    for source in sources:
        await source.aclose()
    return share


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    port_in, port_out = multiprocessing.Pipe(duplex=False)
    schedules = schedules_of(parser.parse_args().recording)
    venues = multiprocessing.Process(target=run_venues, args=(schedules, port_out), daemon=True)
    venues.start()
    try:
        port = port_in.recv()
        with asyncio.Runner(loop_factory=auto_loop_factory()) as runner:
            rounds = [[runner.run(share_of_a_core(port, each)) for each in (False, True)] for _ in range(ROUNDS)]
    finally:
        venues.terminate()
    for without, with_depth in rounds:
        print(f"{without:.1%} of a core without depth, {with_depth:.1%} with it")
    print(f"At {2 * len(SYMBOLS)} markets depth adds {mean(more - less for less, more in rounds):.1%} of a core")


if __name__ == "__main__":
    main()
