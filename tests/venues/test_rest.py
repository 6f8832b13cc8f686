"""Listings, candles, the time service and rate limits, against the loopback exchange."""

from decimal import Decimal

import pytest

from app.engine.times import HOUR_MS, INTERVALS_MS, MINUTE_MS, floor_ms
from app.venues.common.priorities import OWED_BARS, READER
from app.venues.source import SourceError
from tests.support.exchange import Exchange
from tests.support.exchange_clients import BTC, ETH, connected

pytestmark = pytest.mark.usefixtures("world")

both_venues = pytest.mark.parametrize("venue", ["bybit", "hyperliquid"])


@pytest.fixture
def exchange(world):
    with Exchange(instruments_per_page=5, world=world) as exchange:
        yield exchange


def bybit_page(rows, cursor=""):
    return {"retCode": 0, "result": {"list": rows, "nextPageCursor": cursor}}


def contract(symbol, **fields):
    return {"symbol": symbol, "priceFilter": {"tickSize": "1"}, "lotSizeFilter": {"qtyStep": "1"}, **fields}


@both_venues
async def test_offerings_hold_every_page_and_nothing_delisted(exchange, venue):
    exchange.delist(venue, BTC[venue])
    exchange.set_turnover(venue, ETH[venue], "123.5")
    async with connected(exchange, venue) as source:
        turnovers = {offering.instrument.symbol: offering.turnover for offering in await source.offerings()}
    assert len(turnovers) == 11
    assert BTC[venue] not in turnovers
    assert turnovers[ETH[venue]] == Decimal("123.5")


@pytest.mark.parametrize(
    ("only", "status", "body", "cause"),
    [
        ("cursor", 502, "Bad gateway", "502"),
        ("cursor", 200, {"retCode": 10016, "result": {"list": []}}, "10016"),
        ("cursor", 200, {"retCode": 0, "result": {}}, "could not be read"),
        ("cursor", 200, "<html>", "could not be read"),
        ("cursor", 200, bybit_page([contract("A")], "again"), "loop"),
        ("cursor", 200, bybit_page([{"symbol": "A"}]), "tick"),
        ("instruments", 200, bybit_page([]), "empty"),
        ("tickers", 200, bybit_page([]), "empty"),
    ],
)
async def test_a_partial_bybit_list_is_an_error(exchange, only, status, body, cause):
    exchange.fail_rest("bybit", status, body, only=only)
    async with connected(exchange, "bybit") as source:
        with pytest.raises(SourceError, match=cause):
            await source.offerings()


@pytest.mark.parametrize("body", [[{"universe": []}, []], [{"universe": [{"name": "A", "szDecimals": 1}]}, []], {}])
async def test_a_partial_hyperliquid_list_is_an_error(exchange, body):
    exchange.fail_rest("hyperliquid", 200, body)
    async with connected(exchange, "hyperliquid") as source:
        with pytest.raises(SourceError, match="list of coins"):
            await source.offerings()


async def test_a_perpetual_is_offered_until_its_delisting_time(exchange):
    now_ms = exchange.now_ms()
    rows = [contract("GONE", deliveryTime=str(now_ms - 1)), contract("GOING", deliveryTime=str(now_ms + HOUR_MS))]
    exchange.fail_rest("bybit", 200, bybit_page(rows), only="instruments")
    async with connected(exchange, "bybit") as source:
        assert [offering.instrument.symbol for offering in await source.offerings()] == ["GOING"]


@both_venues
async def test_long_runs_of_candles_are_whole_and_in_order(exchange, venue):
    now_ms = exchange.now_ms()
    first_ms = floor_ms(now_ms, MINUTE_MS) - 2500 * MINUTE_MS
    exchange.set_candle(venue, BTC[venue], first_ms, 5, 9, 4, 6, 7)
    async with connected(exchange, venue) as source:
        bars = await source.bars(BTC[venue], "1m", first_ms + 59_999, now_ms)
    assert [bar.start_ms for bar in bars] == list(range(first_ms, now_ms + 1, MINUTE_MS))
    assert (bars[0].open, bars[0].high, bars[0].low, bars[0].close, bars[0].volume) == (5, 9, 4, 6, 7)
    assert bars[-1].last_ms <= exchange.now_ms()


@both_venues
async def test_every_interval(exchange, venue):
    at_ms = exchange.trade(venue, BTC[venue], 90000)
    async with connected(exchange, venue) as source:
        for interval, span_ms in INTERVALS_MS.items():
            bars = await source.bars(BTC[venue], interval, at_ms, at_ms)
            assert [(bar.start_ms, bar.low) for bar in bars] == [(floor_ms(at_ms, span_ms), 90000)]
        with pytest.raises(SourceError, match="'7m'"):
            await source.bars(BTC[venue], "7m", at_ms, at_ms)


@both_venues
async def test_a_bad_candle_or_symbol_is_an_error_and_is_not_retried(exchange, venue):
    at_ms = exchange.now_ms()
    exchange.set_candle(venue, BTC[venue], at_ms, 5, 9, 0, 6)
    async with connected(exchange, venue) as source:
        with pytest.raises(SourceError, match="unreadable price"):
            await source.bars(BTC[venue], "1m", at_ms, at_ms, priority=OWED_BARS)
        with pytest.raises(SourceError, match=r"10001|does not know"):
            await source.bars("NOPE", "1m", at_ms, at_ms, priority=OWED_BARS)
    assert len(exchange.requests(venue)) == 2


@pytest.mark.parametrize(
    ("venue", "status", "body", "cause"),
    [
        ("bybit", 403, "<html>blocked in your country</html>", "United States"),
        ("bybit", 200, {"retCode": 10009, "retMsg": "region"}, "host the league elsewhere"),
        ("bybit", 200, {"retCode": 10006, "retMsg": "slow down"}, "too many requests"),
        ("bybit", 429, "", "too many requests"),
        ("hyperliquid", 429, "null", "too many requests"),
        ("hyperliquid", 403, "", "host the league elsewhere"),
    ],
)
async def test_a_refusal_is_explained_and_pauses_requests(exchange, monkeypatch, venue, status, body, cause):
    monkeypatch.setattr("app.venues.common.rest._FIRST_PAUSE_S", 60)
    exchange.fail_rest(venue, status, body)
    async with connected(exchange, venue) as source:
        # Owed bars wait for the end of a pause, unless the address is blocked.
        for priority in (READER, READER, READER if "too many" in cause else OWED_BARS):
            with pytest.raises(SourceError, match=cause):
                await source.bars(BTC[venue], "1m", 0, 1, priority=priority)
    assert len(exchange.requests(venue)) == 1


async def test_a_ban_pauses_requests_for_ten_minutes(exchange):
    exchange.fail_rest("bybit", 403, "access too frequent", times=1)
    async with connected(exchange, "bybit") as source:
        for cause in ("403", r"paused for (600|5\d\d) s"):
            with pytest.raises(SourceError, match=cause):
                await source.offerings()


@both_venues
@pytest.mark.parametrize("status", [429, 502])
async def test_recovery_outlasts_one_failure(exchange, monkeypatch, venue, status):
    monkeypatch.setattr("app.venues.common.rest._FIRST_PAUSE_S", 0.01)
    exchange.fail_rest(venue, status, "busy", times=1)
    at_ms = exchange.now_ms()
    async with connected(exchange, venue) as source:
        assert len(await source.bars(BTC[venue], "1m", at_ms, at_ms, priority=OWED_BARS)) == 1


@both_venues
async def test_an_unreachable_venue_is_a_source_error(venue):
    with Exchange() as exchange:
        client = connected(exchange, venue)
    async with client as source:
        with pytest.raises(SourceError, match="could not be reached"):
            await source.offerings()


async def test_the_clock_offset(exchange):
    exchange.shift_clock(-HOUR_MS)
    async with connected(exchange, "bybit") as bybit, connected(exchange, "hyperliquid") as hyperliquid:
        started_ms = exchange.now_ms()
        offset_ms = await bybit.clock_offset_ms()
        # The error is at most half of the shortest of three round trips.
        assert abs(offset_ms + HOUR_MS) <= (exchange.now_ms() - started_ms) / 6 + 2
        assert await hyperliquid.clock_offset_ms() is None
