"""Kraken, Alpaca and Binance against their loopback servers."""

from contextlib import aclosing, suppress
from decimal import Decimal

import pytest
from msgspec.structs import replace

from app.clock import Clock
from app.engine.prices import Instrument
from app.engine.times import HOUR_MS, MINUTE_MS, floor_ms, from_rfc3339, rfc3339
from app.rulebooks import load_rulebook
from app.settings import Settings, SetupError, read_settings
from app.snapshots.bar_fetcher import BarFetcher
from app.venues.alpaca import AlpacaBars
from app.venues.binance.source import BinanceSource
from app.venues.common.addresses import address_of
from app.venues.common.socket_loop import Timing
from app.venues.kraken.source import KrakenSource
from app.venues.live import live_sources
from app.venues.source import SourceError
from app.venues.spy import spy_hours
from tests.support.contest_exchange import ContestExchange
from tests.support.contest_venues import KEYS
from tests.support.exchange_clients import SetClock, clock_of, streaming, until

pytestmark = pytest.mark.usefixtures("world")

BTC = {"kraken": "BTCUSD", "binance": "BTCUSDT"}
BARS_FROM = {"kraken": "alpaca", "binance": "binance"}
# The settings that give each venue's bars, and its quotes.
SETTINGS_OF = {
    "kraken": ("alpaca_rest", "kraken_ws"),
    "yahoo": ("yahoo_rest", "yahoo_rest"),
    **{venue: (f"{venue}_rest", f"{venue}_ws") for venue in ("hyperliquid", "binance")},
}
BRISK = Timing(first_retry_s=0.01, last_retry_s=0.2, tick_s=0.02, quiet_ping_ticks=1, dead_ticks=1000)
both = pytest.mark.parametrize("venue", BTC)


@pytest.fixture
def exchange(world):
    with ContestExchange(world=world) as exchange:
        yield exchange


def connected(exchange, venue, clock=None, others=(), timing=BRISK):
    clock, symbols, socket = clock or clock_of(exchange), [BTC[venue], *others], exchange.urls(venue)[0]
    if venue == "binance":
        return aclosing(BinanceSource(socket, exchange.rest_url, symbols, clock, timing=timing))
    alpaca = AlpacaBars(Settings(alpaca_rest=exchange.rest_url), clock)
    return aclosing(KrakenSource(socket, alpaca, symbols, clock, timing=timing))


def books(sink):
    return [(str(quote.bid.normalize() + 0), str(quote.ask.normalize() + 0)) for quote in sink.quotes]


@both
async def test_a_book_is_shown_at_once_then_follows_changes_and_outlives_a_lost_socket(exchange, venue):
    async with connected(exchange, venue, others=["NOSUCHUSD"]) as source:
        async with streaming(source, BTC[venue], "NOSUCHUSD") as sink:
            await until(lambda: sink.quotes)
            assert books(sink)[0] == ("100000", "100000.1")
            exchange.quote(venue, BTC[venue], "98000.1", "98000.3")
            await until(lambda: ("98000.1", "98000.3") in books(sink))
            exchange.refuse(venue, 451)
            exchange.quote(venue, BTC[venue], "97000", "97001")
            await until(lambda: any("region" in reason for reason in sink.reasons))
            exchange.restore(venue)
            await until(lambda: books(sink)[-1] == ("97000", "97001"))
        assert {quote.market for quote in sink.quotes} == {f"{venue}:{BTC[venue]}"}
        assert await source.settlements(BTC[venue], 0, exchange.now_ms(), set()) == []
        assert await source.splits(BTC[venue], 0, exchange.now_ms()) == []
        assert source.closed_until_ms(BTC[venue], from_rfc3339("2026-12-25T12:00:00Z")) is None


@both
async def test_a_quiet_book_is_repeated_and_one_in_doubt_is_asked_for_again(exchange, venue, monkeypatch):
    monkeypatch.setattr("app.venues.binance.source._ASK_AGAIN_S", 0.05)
    exchange.heartbeat_s, clock = None, SetClock(exchange.now_ms() + HOUR_MS)
    async with connected(exchange, venue, clock) as source, streaming(source, BTC[venue]) as sink:
        await until(lambda: sink.quotes)
        clock.at_ms += 3000
        await until(lambda: sink.quotes[-1].at_ms == clock.at_ms)
        assert set(books(sink)) == {("100000", "100000.1")}
        exchange.silence(venue, BTC[venue])
        exchange.quote(venue, BTC[venue], "5", "6")
        exchange.silence(venue, BTC[venue], False)
        clock.at_ms += 21_000
        await until(lambda: books(sink)[-1] == ("5", "6"))


@both
async def test_a_frozen_socket_repeats_nothing_and_is_replaced(exchange, venue):
    clock = SetClock(exchange.now_ms())
    async with connected(exchange, venue, clock, timing=replace(BRISK, dead_ticks=25)) as source:
        async with streaming(source, BTC[venue]) as sink:
            await until(lambda: sink.quotes)
            exchange.freeze(venue)
            exchange.quote(venue, BTC[venue], "5", "6")
            await until(lambda: books(sink)[-1] == ("5", "6"))
        assert "silent" in sink.reasons[0]


@both
async def test_instruments_come_from_the_venue_and_no_failure_drops_one(exchange, venue):
    def fail():
        exchange.refuse(venue)
        exchange.fail_rest(venue, 404)

    published = {"kraken": ("0.1", "1e-8", "0.00005", "0.5"), "binance": ("0.1", "0.001", "0.001", "5")}[venue]
    async with connected(exchange, venue, others=["NOSUCHUSD"]) as source:
        fail()
        assert [each.instrument.tick for each in await source.offerings()] == [Decimal("1e-8")] * 2
        exchange.restore(venue)
        known, unknown = await source.offerings()
        assert known.instrument == Instrument(venue, BTC[venue], *map(Decimal, published))
        fail()
        assert await source.offerings() == [known, unknown]


@both
async def test_bars_are_paged_and_end_with_the_unfinished_one(exchange, venue):
    now_ms = floor_ms(exchange.now_ms(), MINUTE_MS) - 30_000
    first_ms = floor_ms(now_ms, MINUTE_MS) - 1100 * MINUTE_MS
    exchange.set_candle(venue, BTC[venue], first_ms, "10.1", "12.2", "9.3", "11.4", "0.5")
    async with connected(exchange, venue, SetClock(now_ms)) as source:
        bars = await source.bars(BTC[venue], "1m", first_ms + 5, now_ms)
        assert [bar.start_ms for bar in bars] == list(range(first_ms, now_ms, MINUTE_MS))
        first = bars[0]
        assert " ".join(map(str, (first.open, first.high, first.low, first.close))) == "10.1 12.2 9.3 11.4"
        assert (first.market, bars[-1].last_ms) == (f"{venue}:{BTC[venue]}", now_ms)
        exchange.fail_rest(BARS_FROM[venue], 200, '{"message": "what?"}')
        with pytest.raises(SourceError, match="could not be read"):
            await source.bars(BTC[venue], "1h", first_ms, now_ms)


async def test_a_ban_by_binance_pauses_requests(exchange):
    exchange.fail_rest("binance", 418)
    async with connected(exchange, "binance") as source:
        for _ in range(2):
            with pytest.raises(SourceError, match="banned"):
                await source.bars("BTCUSDT", "1m", 0, 1)


def test_a_badly_pasted_key_is_refused_without_being_shown(monkeypatch):
    monkeypatch.setenv("LEAGUE_ALPACA_SECRET_KEY", "hush\n")
    with pytest.raises(SetupError, match=r"^LEAGUE_ALPACA_SECRET_KEY: write the key alone[a-z, ]+$"):
        read_settings()


@pytest.mark.parametrize("name", ["hold-challenge", "season"])
async def test_a_league_pointed_at_loopback_calls_no_default_address(exchange, monkeypatch, name):
    calls, rules, now_ms = [], load_rulebook(name), from_rfc3339("2025-11-28T15:00:00Z")
    for opener in ("app.venues.common.socket_loop.connect", "httpx.AsyncClient.stream"):
        monkeypatch.setattr(opener, lambda *arguments, **_: calls.append(arguments))
    for source in live_sources(Settings(bybit_rest=exchange.rest_url), rules, SetClock(now_ms)):
        symbol, (bars_from, quotes_from) = rules.venues[source.venue].symbols[0], SETTINGS_OF[source.venue]
        async with aclosing(source), streaming(source, symbol) as sink:
            with suppress(SourceError):
                await source.offerings()
            with pytest.raises(SourceError, match=f"^LEAGUE_{bars_from.upper()} is not set"):
                await source.bars(symbol, "1h", now_ms - HOUR_MS, now_ms)
            await until(lambda: sink.reasons)
            assert sink.reasons[0].startswith(f"LEAGUE_{quotes_from.upper()} is not set")
    assert calls == []


def test_an_address_that_is_set_is_called_and_a_remote_one_withholds_nothing():
    default = Settings().kraken_ws
    assert address_of(Settings(alpaca_rest="http://localhost:1", kraken_ws=default), "kraken_ws") == default
    assert address_of(Settings(alpaca_rest="https://bars.example"), "kraken_ws") == default


async def test_spy_comes_from_alpaca_only_when_yahoo_fails_and_there_are_keys(exchange):
    exchange.set_clock("2025-11-28T23:00:00Z")
    exchange._venues["alpaca"].page_size = 10_000
    addresses, now_ms = {"yahoo_rest": exchange.rest_url, "alpaca_rest": exchange.rest_url}, exchange.now_ms()
    with_keys, clock = Settings(**addresses, alpaca_key_id=KEYS[0], alpaca_secret_key=KEYS[1]), SetClock(now_ms)
    exchange.set_candle("yahoo", "SPY", from_rfc3339("2025-11-28T14:29:00Z"), 500, 900, 100, 500)
    exchange.fail_rest("yahoo", 429)
    with pytest.raises(SourceError, match="429"):
        await spy_hours(Settings(**addresses), clock, now_ms)
    assert exchange.requests("alpaca") == []
    bars = await spy_hours(with_keys, clock, now_ms)
    assert [rfc3339(bar.last_ms + 1)[8:16] for bar in bars[-5:]] == [
        *("26T21:00", "28T15:30", "28T16:30", "28T17:30", "28T18:00")
    ]
    assert {(bar.low, bar.high) for bar in bars} == {(500, 500)}
    with pytest.raises(SourceError, match=r"429.*LEAGUE_ALPACA_KEY_ID"):
        await spy_hours(Settings(**addresses, alpaca_key_id="a", alpaca_secret_key="b"), clock, now_ms)


@pytest.mark.parametrize("name", ["hold-challenge", "season"])
async def test_the_settings_give_each_venue_of_a_contest_its_named_markets(exchange, monkeypatch, name):
    for setting, value in exchange.env.items():
        monkeypatch.setenv(setting, value)
    rules = load_rulebook(name)
    sources = live_sources(read_settings(), rules, clock_of(exchange))
    assert [source.venue for source in sources] == list(rules.venues)
    for source in sources:
        async with aclosing(source):
            if source.venue != "hyperliquid":
                venue = rules.venues[source.venue]
                offered = [each.instrument.symbol for each in await source.offerings()]
                assert offered == [*venue.symbols, *venue.context]


def test_such_a_venue_needs_its_markets_named():
    rules = load_rulebook("open")
    with pytest.raises(SetupError, match=r"add `symbols` to \[venues.kraken\]"):
        live_sources(Settings(), replace(rules, venues={"kraken": rules.venues["bybit"]}), Clock())


async def test_missing_bars_are_logged_once_in_a_while_for_each_venue(caplog):
    async def fetch(market, interval, limit):
        raise SourceError("Alpaca is down.")

    fetcher = BarFetcher(fetch)
    fetcher.follow(["kraken:BTC/USD", "kraken:ETH/USD"])
    for minute, logged in [(60, 1), (61, 1), (70, 2)]:
        await fetcher.top_up(minute * MINUTE_MS)
        assert caplog.text.count("Alpaca is down.") == logged
