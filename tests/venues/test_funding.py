"""Settled funding: when the venue is asked, and which price is used."""

from decimal import Decimal

import pytest

from app.engine.prices import Settlement
from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS, floor_ms
from app.venues.common.funding import PriceTrail
from app.venues.source import SourceError
from tests.support.exchange_clients import BTC, SetClock, connected, streaming, until

pytestmark = pytest.mark.usefixtures("world")

RATE = Decimal("0.0001")
HOUR = 500_000 * HOUR_MS


@pytest.fixture
def hour_ms(exchange):
    """A whole hour, from one to two hours ago."""
    return floor_ms(exchange.now_ms(), HOUR_MS) - HOUR_MS


async def test_bybit_asks_at_once_for_an_announced_instant_and_uses_the_mark_of_that_time(exchange):
    clock = SetClock(exchange.now_ms())
    after_ms = clock.at_ms - HOUR_MS
    async with connected(exchange, "bybit", clock) as source, streaming(source, "BTCUSDT") as sink:
        await until(lambda: sink.quotes)
        assert await source.settlements("BTCUSDT", after_ms, clock.at_ms, set()) == []
        exchange.mark("bybit", "BTCUSDT", 101000)
        at_ms = exchange.now_ms() + 30
        exchange.announce_funding("bybit", "BTCUSDT", at_ms, "0.0009")
        await until(lambda: sink.quotes[-1].at_ms > at_ms)
        exchange.mark("bybit", "BTCUSDT", 105000)
        exchange.trade("bybit", "BTCUSDT", 105000)
        await until(lambda: sink.prints)
        assert await source.settlements("BTCUSDT", after_ms, at_ms, set()) == []
        exchange.settle_funding("bybit", "BTCUSDT", at_ms, RATE)
        expected = [Settlement("bybit:BTCUSDT", at_ms, RATE, Decimal(101000), "mark")]
        # Until the caller says that it is booked, it is delivered again without another request.
        for known, settlements in [(set(), expected), (set(), expected), ({at_ms}, [])]:
            assert await source.settlements("BTCUSDT", after_ms, at_ms, known) == settlements
    assert len(exchange.requests("bybit")) == 3


async def test_bybit_finds_unannounced_settlements_every_twenty_seconds(exchange, hour_ms):
    clock = SetClock(exchange.now_ms())
    times_ms = [hour_ms - hours * HOUR_MS for hours in (13, 5, 1, 0)]
    async with connected(exchange, "bybit", clock) as source:
        found = []
        for step_ms in (0, 19_999, 1):
            clock.at_ms += step_ms
            found.append([each.at_ms for each in await source.settlements("BTCUSDT", times_ms[0], clock.at_ms, set())])
            for at_ms in times_ms:
                exchange.settle_funding("bybit", "BTCUSDT", at_ms, RATE)
    assert found == [[], [], times_ms[1:]]


@pytest.mark.parametrize("venue", ["bybit", "hyperliquid"])
async def test_history_is_paged(exchange, venue, hour_ms):
    times_ms = [hour_ms - hours * HOUR_MS for hours in range(520)]
    for at_ms in times_ms:
        exchange.settle_funding(venue, BTC[venue], at_ms, "-0.0002")
    wanted_ms = [times_ms[-1], hour_ms]
    known = set(times_ms[1:-1])
    async with connected(exchange, venue) as source:
        settlements = await source.settlements(BTC[venue], times_ms[-1] - 1, hour_ms, known)
    assert [(each.at_ms, each.rate) for each in settlements] == [(at_ms, Decimal("-0.0002")) for at_ms in wanted_ms]
    assert len(exchange.requests(venue, "funding")) == (3 if venue == "bybit" else 2)


async def test_hyperliquid_uses_the_oracle_of_the_hour_for_a_late_row(exchange, hour_ms):
    clock = SetClock(hour_ms - 1000)
    exchange.mark("hyperliquid", "BTC", 101000)
    async with connected(exchange, "hyperliquid", clock) as source, streaming(source, "BTC") as sink:
        await until(lambda: source.outlook("BTC").rate)
        clock.at_ms = hour_ms + 1000
        exchange.mark("hyperliquid", "BTC", 105000)
        exchange.trade("hyperliquid", "BTC", 105000)
        await until(lambda: sink.prints)
        source.watch(set())
        clock.at_ms = hour_ms + 25 * MINUTE_MS
        exchange.settle_funding("hyperliquid", "BTC", hour_ms + 24 * MINUTE_MS, RATE)
        settlements = await source.settlements("BTC", hour_ms - 1, hour_ms, set())
    assert settlements == [Settlement("hyperliquid:BTC", hour_ms, RATE, Decimal(101000), "oracle")]


async def test_hyperliquid_is_asked_only_for_missing_hours_and_ever_less_often(exchange, hour_ms):
    clock = SetClock(hour_ms)
    async with connected(exchange, "hyperliquid", clock) as source:

        async def asks(since_ms, known=frozenset()):
            before = len(exchange.requests("hyperliquid"))
            clock.at_ms = hour_ms + since_ms
            await source.settlements("BTC", hour_ms - 30 * MINUTE_MS, min(clock.at_ms, hour_ms), known)
            return len(exchange.requests("hyperliquid")) - before

        assert [await asks(-1), await asks(0, {hour_ms})] == [0, 0]
        assert [await asks(since_ms) for since_ms in (0, 5000, 55_000, 60_000, 75_000)] == [1, 1, 1, 0, 1]
        assert [await asks(DAY_MS + since_ms) for since_ms in (0, MINUTE_MS, 5 * MINUTE_MS)] == [1, 0, 1]


async def test_without_a_mark_bybit_uses_the_mark_candle_and_then_the_trade_candle(exchange, hour_ms):
    at_ms = hour_ms + 90_500
    exchange.settle_funding("bybit", "BTCUSDT", at_ms, RATE)
    exchange.set_candle("bybit", "BTCUSDT", at_ms, 7, 9, 6, 8)
    for price in ("100000.05", "7"):
        async with connected(exchange, "bybit") as source:
            settlements = await source.settlements("BTCUSDT", hour_ms, at_ms, set())
        assert settlements == [Settlement("bybit:BTCUSDT", at_ms, RATE, Decimal(price), "open")]
        exchange.fail_rest("bybit", 404, only="mark-price-kline")


@pytest.mark.parametrize("venue", ["bybit", "hyperliquid"])
async def test_a_settlement_without_a_price_waits_alone(exchange, venue, hour_ms):
    times_ms = [hour_ms - 2 * HOUR_MS, hour_ms - HOUR_MS, hour_ms]
    for at_ms in times_ms:
        exchange.settle_funding(venue, BTC[venue], at_ms, RATE)
    candles = [[at_ms, "1", "1", "1", "1"] for at_ms in (times_ms[0], times_ms[2])]
    if venue == "bybit":
        exchange.fail_rest(venue, 200, {"result": {"list": candles}}, only="kline")
    else:
        exchange.fail_rest(venue, 200, [dict(zip("tohlc", row, strict=True)) for row in candles], only="candle")
    clock = SetClock(exchange.now_ms())
    async with connected(exchange, venue, clock) as source:
        booked = [each.at_ms for each in await source.settlements(BTC[venue], times_ms[0] - 1, hour_ms, set())]
        assert booked == [times_ms[0], times_ms[2]]
        assert source.unsettled_ms(BTC[venue], times_ms[0] - 1, hour_ms, set(booked)) == [times_ms[1]]
        exchange.restore(venue)
        clock.at_ms += 5 * MINUTE_MS
        [late] = await source.settlements(BTC[venue], times_ms[0] - 1, hour_ms, set(booked))
        assert late.at_ms == times_ms[1]


@pytest.mark.parametrize("venue", ["bybit", "hyperliquid"])
@pytest.mark.parametrize("failing", ["rates", "prices"])
async def test_a_failed_request_is_an_error_and_is_made_again(exchange, venue, hour_ms, failing):
    exchange.settle_funding(venue, BTC[venue], hour_ms, RATE)
    exchange.fail_rest(venue, 404, only="funding" if failing == "rates" else "interval")
    async with connected(exchange, venue) as source:
        with pytest.raises(SourceError, match="404"):
            await source.settlements(BTC[venue], hour_ms - 1, hour_ms, set())
        exchange.restore(venue)
        assert len(await source.settlements(BTC[venue], hour_ms - 1, hour_ms, set())) == 1


def test_prices_at_funding_times_outlive_the_rest():
    trail = PriceTrail()
    trail.announce(HOUR + 7500, HOUR)
    for second in range(-5, 5 * 3600):
        trail.record(HOUR + second * 1000, str(100 + second))
    assert [trail.price_at(HOUR + since_ms) for since_ms in (0, 7500, HOUR_MS, 20_000)] == [100, 107, 3700, None]


def test_no_price_is_carried_over_a_disconnect_or_a_long_silence():
    trail = PriceTrail()
    trail.record(HOUR, "1")
    trail.hear(HOUR + 9000)
    trail.interrupt()
    trail.record(HOUR + 12_000, "2")
    assert trail.price_at(HOUR + 50_000) is None
    trail.hear(HOUR + 60_000)
    trail.record(HOUR + 62_000, "2")
    seconds = (-1, 0, 9, 10, 13, 50, 61, 62)
    assert [trail.price_at(HOUR + second * 1000) for second in seconds] == [None, 1, 1, None, 2, None, None, 2]


def test_a_funding_time_that_is_moved_is_no_longer_awaited():
    trail = PriceTrail()
    for funding_ms, now_ms in [(HOUR, HOUR - 5000), (HOUR + 8 * HOUR_MS, HOUR - 1), (HOUR + HOUR_MS, HOUR + 5000)]:
        trail.announce(funding_ms, now_ms)
    assert trail.announced_ms == [HOUR, HOUR + HOUR_MS]
