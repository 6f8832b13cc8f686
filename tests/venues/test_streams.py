"""The sockets of both venues, against the loopback exchange."""

import asyncio
from decimal import Decimal

import pytest
from websockets.exceptions import InvalidProxy, InvalidURI

from app.engine.prices import Print
from app.venues.common.addresses import may_use_proxy
from app.venues.common.socket_loop import SocketLoop, Timing
from tests.support.exchange_clients import BTC, ETH, Recorder, connected, streaming, until

pytestmark = pytest.mark.usefixtures("world")

both_venues = pytest.mark.parametrize("venue", ["bybit", "hyperliquid"])


async def delivers(exchange, sink, venue, symbol, bid):
    await until(lambda: symbol in exchange.subscribed(venue))
    at_ms = exchange.quote(venue, symbol, bid, bid + 1)
    wanted = (f"{venue}:{symbol}", at_ms, bid, bid + 1)
    await until(lambda: any((quote.market, quote.at_ms, quote.bid, quote.ask) == wanted for quote in sink.quotes))


@both_venues
async def test_watching_changes_subscriptions_on_the_same_socket(exchange, venue):
    async with connected(exchange, venue) as source, streaming(source, BTC[venue]) as sink:
        await delivers(exchange, sink, venue, BTC[venue], 99000)
        source.watch({ETH[venue]})
        await delivers(exchange, sink, venue, ETH[venue], 2900)
        assert exchange.subscribed(venue) == {ETH[venue]}
        assert (sink.connections, sink.reasons) == (1, [])


@both_venues
@pytest.mark.parametrize("clean", [False, True])
async def test_reconnects_and_repeats_no_trade(exchange, venue, clean):
    symbol = BTC[venue]
    async with connected(exchange, venue) as source, streaming(source, symbol) as sink:
        await delivers(exchange, sink, venue, symbol, 99000)
        first_ms = exchange.trade(venue, symbol, "99000.5")
        await until(lambda: sink.prints)
        exchange.drop(venue, clean=clean)
        await until(lambda: sink.connections == 2)
        await delivers(exchange, sink, venue, symbol, 98000)
        second_ms = exchange.trade(venue, symbol, "98000")
        await until(lambda: len(sink.prints) > 1)
    market = f"{venue}:{symbol}"
    assert sink.prints == [Print(market, first_ms, Decimal("99000.5")), Print(market, second_ms, Decimal(98000))]
    assert ["Expired" in reason for reason in sink.reasons] == [clean]


@both_venues
@pytest.mark.parametrize("turns", range(12))
async def test_a_stream_that_is_cancelled_as_its_socket_breaks_does_not_reconnect(exchange, venue, turns):
    async with connected(exchange, venue) as source:
        sink = Recorder()
        source.watch({BTC[venue]})
        stream = asyncio.create_task(source.stream(sink))
        await until(lambda: sink.quotes)
        exchange.drop(venue)
        # The break takes a few turns of the event loop to come up through the stream, and each one is tried.
        for _ in range(turns):
            await asyncio.sleep(0)
        stream.cancel()
        await until(lambda: stream.done() or sink.connections > 1)
        assert (stream.cancelled(), sink.connections) == (True, 1)


@both_venues
async def test_a_block_is_explained_at_each_attempt_until_it_lifts(exchange, venue):
    exchange.refuse(venue, 403)
    async with connected(exchange, venue) as source, streaming(source, BTC[venue]) as sink:
        await until(lambda: len(sink.reasons) >= 2)
        assert all("403" in reason and "host the league elsewhere" in reason for reason in sink.reasons)
        assert sink.connections == 0
        exchange.restore(venue)
        await delivers(exchange, sink, venue, BTC[venue], 99000)


@both_venues
async def test_a_dead_socket_is_pinged_and_then_replaced(exchange, venue):
    timing = Timing(first_retry_s=0.01, tick_s=0.02, quiet_ping_ticks=2, dead_ticks=10)
    async with connected(exchange, venue, timing=timing) as source, streaming(source, BTC[venue]) as sink:
        await until(lambda: sink.quotes)
        exchange.freeze(venue)
        await until(lambda: sink.connections >= 2)
        assert "silent" in sink.reasons[0]
        await until(lambda: {"op" if venue == "bybit" else "method": "ping"} in exchange.received(venue))


@both_venues
async def test_a_busy_socket_is_pinged_too(exchange, venue):
    timing = Timing(tick_s=0.01, ping_ticks=2, quiet_ping_ticks=10**6, dead_ticks=10**6)
    async with connected(exchange, venue, timing=timing) as source, streaming(source, BTC[venue]):
        await until(lambda: sum("ping" in frame.values() for frame in exchange.received(venue)) >= 2)


@both_venues
async def test_bad_frames_do_not_end_the_stream(exchange, venue):
    async with connected(exchange, venue) as source, streaming(source, BTC[venue]) as sink:
        await delivers(exchange, sink, venue, BTC[venue], 99000)
        exchange.send_raw(venue, "not json", b"\xff\x00", [1], {"topic": 5, "channel": 5}, {"channel": "error"})
        await delivers(exchange, sink, venue, BTC[venue], 98000)
        assert sink.reasons == []


@both_venues
async def test_an_unknown_symbol_does_not_keep_the_others_out(exchange, venue):
    async with connected(exchange, venue) as source, streaming(source, "AAA", BTC[venue]) as sink:
        await delivers(exchange, sink, venue, BTC[venue], 99000)


async def test_hyperliquid_is_sent_only_names_that_it_lists(exchange):
    async with connected(exchange, "hyperliquid") as source:
        await source.offerings()
        async with streaming(source, "KPEPE", "kPEPE") as sink:
            await delivers(exchange, sink, "hyperliquid", "kPEPE", 1)
            assert sink.reasons == []


def test_retries_start_quickly_and_level_off():
    for failures, longest_s in [(0, 0.25), (1, 0.5), (4, 4), (6, 15), (10**6, 15)]:
        waits_s = {Timing().retry_s(failures) for _ in range(20)}
        assert len(waits_s) > 1
        assert all(longest_s * 0.75 <= wait_s <= longest_s for wait_s in waits_s)


@pytest.mark.parametrize("kind", [InvalidProxy, InvalidURI])
def test_the_public_reason_for_a_bad_address_leaves_out_its_password(kind):
    reason = SocketLoop._explain(None, kind("ftp://ann:hunter2@proxy.example", "scheme ftp isn't supported"))
    assert ("hunter2" in reason, "scheme ftp" in reason) == (False, True)


def test_only_outside_addresses_may_use_a_proxy():
    assert not any(map(may_use_proxy, ["ws://127.0.0.1:9/ws", "http://LOCALHOST:9", "http://[::1]:9"]))
    assert all(map(may_use_proxy, ["wss://venue.example/ws", "https://192.0.2.1"]))


async def test_proxies_in_the_environment_are_not_used_for_loopback(exchange, monkeypatch):
    # The exchange is no proxy, so anything sent through it as one would fail.
    for name in ("http_proxy", "https_proxy", "ws_proxy", "all_proxy"):
        monkeypatch.setenv(name, exchange.urls("bybit")[1])
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    async with connected(exchange, "bybit") as source, streaming(source, "BTCUSDT") as sink:
        assert await source.offerings()
        await delivers(exchange, sink, "bybit", "BTCUSDT", 99000)
