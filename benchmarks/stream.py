"""A recorded Bybit stream from frame to trigger check, against `json.loads` alone on the same frames.

    python -m benchmarks.stream RECORDING

RECORDING is a gzipped CSV with the columns `direction` and `message`. It needs the tickers of each symbol.

The league passes over the topics that it does not subscribe to, which flatters it. So the stream is also timed as the
league would have received it: tickers, trades, and a level-1 book each time the top of a recorded deep book changed.
"""

import argparse
import asyncio
import csv
import gzip
import json
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from app.clock import Clock
from app.engine.prices import market_key
from app.runtime.feeds import Feed
from app.runtime.writer import Writer
from app.store.db.database import Database
from app.store.db.ownership import raise_epoch
from app.venues.bybit.frames import VENUE, BybitFrames
from app.venues.bybit.source import BybitSource
from app.venues.common.parsing import read_number
from benchmarks.population import IDENTITY, Population, empty_league

AGENTS = 1000
ROUNDS = 15

Message = dict[str, Any]


def recorded_frames(path: Path) -> list[bytes]:
    csv.field_size_limit(1 << 22)
    with gzip.open(path, "rt", encoding="utf-8-sig", newline="") as file:
        return [row["message"].encode() for row in csv.DictReader(file) if row["direction"] == "in"]


def as_subscribed(messages: Iterable[Message]) -> Iterator[Message]:
    books, tops = defaultdict(lambda: {"b": {}, "a": {}}), {}
    for message in messages:
        channel, *_, symbol = message["topic"].split(".")
        if channel in ("tickers", "publicTrade"):
            yield message
        elif channel == "orderbook":
            top = {}
            for side, best in (("b", max), ("a", min)):
                levels = ({} if message["type"] == "snapshot" else books[symbol][side]) | dict(message["data"][side])
                books[symbol][side] = levels = {price: size for price, size in levels.items() if float(size)}
                top[side] = [best(levels.items(), key=lambda level: float(level[0]))]
            if tops.get(symbol) != top:
                tops[symbol] = top
                yield message | {"topic": f"orderbook.1.{symbol}", "type": "snapshot", "data": message["data"] | top}


async def league_s(database: Database, bids: dict[str, Decimal], frames: list[bytes]) -> float:
    """A new engine and no remembered number, so that a round gains nothing from the one before."""
    clock = Clock()
    reader = BybitFrames(clock)
    writer = Writer(database, IDENTITY, clock)
    await writer.start(await database.write(raise_epoch))
    markets = writer.engine.state.markets.values()
    for market in markets:
        market.accept(market.quote, clock.now_ms())
    began_ms = max(market.seen_ms for market in markets)
    source = BybitSource("ws://127.0.0.1:0", "http://127.0.0.1:0", clock)
    feed = Feed(source, writer, database, clock, lambda: None)
    reader.watch(bids.keys())
    read_number.cache_clear()

    began_s = time.process_time()
    for frame in frames:
        reader.feed(frame, feed)
    taken_s = time.process_time() - began_s

    await source.aclose()
    assert all(market.seen_ms > began_ms and market.held is None for market in markets), "quotes were not checked"
    return taken_s


def json_s(frames: list[bytes]) -> float:
    # Text, so that `json.loads` is spared the decoding that the league has to do.
    texts, began_s = [frame.decode() for frame in frames], time.process_time()
    for text in texts:
        json.loads(text)
    return time.process_time() - began_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    path = parser.parse_args().recording
    try:
        recorded = recorded_frames(path)
        messages = [message for message in map(json.loads, recorded) if "topic" in message]
    except (OSError, EOFError, KeyError, ValueError, csv.Error) as error:
        parser.error(f"{path} is not such a recording: {error!r}")
    tickers = [each["data"] for each in messages if each["topic"].startswith("tickers.") and each["type"] == "snapshot"]
    if not (bids := {ticker["symbol"]: Decimal(ticker["bid1Price"]) for ticker in tickers}):
        parser.error(f"{path} holds no ticker snapshot")
    subscribed = [json.dumps(message, separators=(",", ":")).encode() for message in as_subscribed(messages)]

    with empty_league({}, postgres=False) as (_, database):
        markets = {market_key(VENUE, symbol): bid for symbol, bid in bids.items()}
        population = Population(database, AGENTS, markets, messages[0]["ts"] - 1000)
        for market in markets:
            population.enter(market)
        print(f"{AGENTS * len(bids):,} open positions in {len(bids)} markets; the best of {ROUNDS} rounds")
        for name, frames in (("as recorded:  ", recorded), ("as subscribed:", subscribed)):
            rounds = [(asyncio.run(league_s(database, bids, frames)), json_s(frames)) for _ in range(ROUNDS)]
            league, bare = (len(frames) / min(column) for column in zip(*rounds, strict=True))
            print(f"{name} {len(frames):,} frames, {league:,.0f} a second, {league / bare:.2f} of json.loads")


if __name__ == "__main__":
    main()
