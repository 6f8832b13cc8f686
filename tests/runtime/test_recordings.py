"""Recorded market data fills orders end to end. Only the stamps are changed, to the time of replay."""

import csv
import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal as D

from tests.support.inprocess import InProcessServer
from tests.support.server import accepted, wait_for


def rows_of(path):
    csv.field_size_limit(1 << 20)
    with gzip.open(path, "rt") as file:
        return list(csv.DictReader(file))


def on_next_book(command, send_book):
    """Repeats one recorded book until the command has taken effect on it."""
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(command)
        wait_for(lambda: send_book() or reply.done())
        return accepted(reply.result())


def test_the_recorded_bybit_stream(tmp_path, world, exchange, shared):
    frames = [
        json.loads(row["message"])
        for row in rows_of(shared / "market/bybit_wire_2026-08-09/linear_ws.csv.gz")
        if row["direction"] == "in" and "SOLUSDT" in row["message"] and '"topic"' in row["message"]
    ]
    snapshot = next(frame for frame in frames if frame["topic"] == "tickers.SOLUSDT")
    bid, ask = D(snapshot["data"]["bid1Price"]), D(snapshot["data"]["ask1Price"])
    bids = [D(f["data"]["bid1Price"]) for f in frames if f["topic"][0] == "t" and "bid1Price" in f["data"]]
    stop = min(bids)
    assert stop < bid

    def send(frame):
        now_ms = exchange.now_ms()
        data = [trade | {"T": now_ms} for trade in frame["data"]] if frame["topic"][0] == "p" else frame["data"]
        exchange.send_raw("bybit", frame | {"ts": now_ms, "data": data})

    exchange.silence("bybit", "SOLUSDT")
    server = InProcessServer(tmp_path, exchange)
    try:
        server.start(until="ready")
        exchange.wait_subscribed("bybit", "SOLUSDT")
        wait_for(lambda: send(snapshot) or not server.market("SOL")["stale"])
        holder, waiter = server.join(), server.join()
        entered = on_next_book(lambda: holder.order(symbol="SOL", qty=1, stop=str(stop)), lambda: send(snapshot))
        on_next_book(lambda: waiter.order(symbol="SOL", qty=1, price=str(bid), stop="70"), lambda: send(snapshot))
        for frame in frames:
            send(frame)
        assert D(entered["order"]["fill"]["price"]) == ask * D("1.0002")
        assert D(holder.finished_trade()["exit_price"]) == stop * D("0.9998")
        assert D(wait_for(lambda: waiter.me()["positions"])[0]["entry_price"]) == bid
    finally:
        server.__exit__()


def test_the_recorded_hyperliquid_ticks(tmp_path, world, exchange, shared):
    folder = shared / "market/hyperliquid_ticks_2025-09-04"
    books, trades = rows_of(folder / "BTC_bbo.csv.gz")[:1500], rows_of(folder / "BTC_trades.csv.gz")
    ticks = sorted(books + [t for t in trades if t["time"] <= books[-1]["time"]], key=lambda row: int(row["time"]))
    bid, ask = D(books[0]["bid"]), D(books[0]["ask"])
    stop = (ask + max(D(book["ask"]) for book in books)) // 2
    stopped_at = next(D(book["ask"]) for book in books if D(book["ask"]) >= stop)

    exchange.quote("hyperliquid", "BTC", bid, ask)
    with InProcessServer(tmp_path, exchange) as server:
        short, long = server.join(), server.join()
        entered = short.enter(venue="hyperliquid", side="sell", stop=str(stop))
        long.enter(venue="hyperliquid", price=str(bid), stop="100000", side="buy")
        for tick in ticks:
            if "bid" in tick:
                exchange.quote("hyperliquid", "BTC", tick["bid"], tick["ask"])
            else:
                exchange.trade("hyperliquid", "BTC", tick["price"], tick["size"])
        assert D(entered["order"]["fill"]["price"]) == bid * D("0.9998")
        assert D(short.finished_trade()["exit_price"]) == stopped_at * D("1.0002")
        assert min(D(book["ask"]) for book in books) < bid
        assert wait_for(lambda: long.orders()[0]["fill"])["liquidity"] == "maker"
