"""US equities against the loopback Yahoo."""

import asyncio
from decimal import Decimal

import pytest

from app.engine.prices import Quote
from app.engine.times import DAY_MS, MINUTE_MS, from_rfc3339, rfc3339
from app.market.candles import Candles
from app.venues.common.priorities import OWED_BARS
from app.venues.source import SourceError, Split
from app.venues.yahoo.source import YahooSource
from tests.support.contest_exchange import ContestExchange
from tests.support.exchange_clients import SetClock, streaming, until
from tests.support.snapshots import build_snapshot

pytestmark = pytest.mark.usefixtures("world")

# Wednesday, and the half day after Thanksgiving.
WEDNESDAY_CLOSE_MS = from_rfc3339("2025-11-26T21:00:00Z")
OPEN_MS, CLOSE_MS = from_rfc3339("2025-11-28T14:30:00Z"), from_rfc3339("2025-11-28T18:00:00Z")


class ExchangeClock(SetClock):
    def __init__(self, exchange):
        super().__init__(0)
        self.now_ms = exchange.now_ms


@pytest.fixture
def exchange(world, monkeypatch):
    monkeypatch.setattr("app.venues.yahoo.source._PERIOD_A_SYMBOL_S", 0)
    with ContestExchange(world=world) as exchange:
        exchange.set_clock(OPEN_MS + 10 * MINUTE_MS)
        yield exchange


@pytest.fixture
def source(world, exchange):
    source = YahooSource(exchange.rest_url, ["AAPL"], ExchangeClock(exchange), least_period_s=0)
    yield source
    world.run(source.aclose)


def prices(sink, symbol="AAPL"):
    return [quote.bid for quote in sink.quotes if quote.market == f"yahoo:{symbol}"]


async def test_nothing_is_asked_on_a_holiday_and_the_first_bar_carries_the_gap(exchange, source):
    exchange.set_clock("2025-11-27T15:00:00Z")
    exchange.open_at("AAPL", "180.25")
    async with streaming(source, "AAPL") as sink:
        await until(lambda: sink.connections)
        assert source.closed_until_ms("AAPL", exchange.now_ms()) == OPEN_MS
        assert exchange.requests("yahoo") == []
        exchange.set_clock(OPEN_MS + 5000)
        await until(lambda: sink.quotes)
    quote = sink.quotes[0]
    assert quote == Quote("yahoo:AAPL", quote.at_ms, Decimal("180.25"), Decimal("180.25"))
    assert quote.at_ms in range(OPEN_MS + 5000, exchange.now_ms() + 1, 1000)
    last, first = await source.bars("AAPL", "1m", WEDNESDAY_CLOSE_MS - 1, quote.at_ms)
    assert (last.last_ms + 1, last.close, first.start_ms, first.open) == (WEDNESDAY_CLOSE_MS, 200, OPEN_MS, quote.bid)


@pytest.mark.parametrize("at_ms", [WEDNESDAY_CLOSE_MS, OPEN_MS + 1000], ids=["yesterday's close", "no bar yet"])
async def test_no_quote_comes_before_the_first_bar_of_the_day(exchange, source, at_ms):
    exchange.set_clock(OPEN_MS + 2000)
    meta = {"regularMarketPrice": 7, "regularMarketTime": at_ms // 1000}
    exchange.fail_rest("yahoo", 200, {"chart": {"result": [{"meta": meta, "indicators": {"quote": [{}]}}]}}, times=1)
    async with streaming(source, "AAPL") as sink:
        await until(lambda: sink.quotes)
    assert prices(sink)[0] == 200


async def test_the_closing_price_is_stamped_within_the_session(exchange, source):
    exchange.set_clock(CLOSE_MS + 1000)
    async with streaming(source, "AAPL") as sink:
        await until(lambda: sink.quotes)
    assert sink.quotes[0].at_ms == CLOSE_MS - 1


async def test_a_poll_answers_for_the_minutes_and_splits_up_to_its_quote(exchange, source):
    exchange.set_candle("yahoo", "AAPL", OPEN_MS + MINUTE_MS, 200, 201, "150.5", 200)
    async with streaming(source, "AAPL") as sink:
        await until(lambda: sink.quotes)
    exchange.fail_rest("yahoo", 500)
    bars = await source.bars("AAPL", "1m", OPEN_MS + 5, sink.quotes[0].at_ms)
    assert [bar.low for bar in bars[:3]] == [200, Decimal("150.5"), 200]
    assert await source.splits("AAPL", OPEN_MS, sink.quotes[0].at_ms) == []
    with pytest.raises(SourceError, match="HTTP 500"):
        await source.splits("AAPL", OPEN_MS - 1, sink.quotes[0].at_ms)


async def test_one_symbol_fails_alone_and_all_together_are_a_lost_feed(exchange, source):
    async with streaming(source, "AAPL", "NOSUCH") as sink:
        await until(lambda: exchange.requests("yahoo", "NOSUCH")[1:] and sink.quotes)
        exchange.price("yahoo", "AAPL", "201.37")
        await until(lambda: Decimal("201.37") in prices(sink))
        sink.reasons.clear()
        exchange.price("yahoo", "AAPL", "202")
        await until(lambda: 202 in prices(sink))
        assert sink.reasons == []
        exchange.fail_rest("yahoo", 503)
        await until(lambda: sink.reasons)
        connections = sink.connections
        exchange.restore("yahoo")
        await until(lambda: sink.connections > connections)


async def test_a_rate_limit_pauses_the_polls(exchange, source, monkeypatch):
    monkeypatch.setattr("app.venues.common.rest._FIRST_PAUSE_S", 60)
    exchange.fail_rest("yahoo", 429)
    async with streaming(source, "AAPL") as sink:
        await until(lambda: sink.reasons)
        await asyncio.sleep(0.3)
    assert len(exchange.requests("yahoo")) == 1
    assert "429" in sink.reasons[-1]


@pytest.mark.parametrize("adjusted", [True, False])
@pytest.mark.parametrize(("new", "old", "after"), [(4, 1, "50"), (1, 10, "2000"), (3, 2, "133.3333")])
async def test_bars_are_in_the_shares_of_their_end_however_yahoo_has_them(exchange, source, adjusted, new, old, after):
    before_ms, now_ms = WEDNESDAY_CLOSE_MS - MINUTE_MS, exchange.now_ms()
    exchange.set_candle("yahoo", "AAPL", before_ms, 200, 200, 200, 200, 600)
    exchange.split("AAPL", new, old, adjusted=adjusted)
    assert await source.splits("AAPL", before_ms, now_ms) == [Split("yahoo:AAPL", OPEN_MS, new, old)]
    assert await source.splits("AAPL", OPEN_MS, now_ms) == await source.splits("AAPL", before_ms, OPEN_MS - 1) == []
    for interval in ("1m", "1h"):
        across = await source.bars("AAPL", interval, before_ms, now_ms)
        assert {bar.close for bar in across} == {Decimal(after)}
        assert across[0].volume == 600 * new // old
        (as_traded,) = await source.bars("AAPL", interval, before_ms, OPEN_MS - 1)
        assert (as_traded.low, as_traded.high, as_traded.volume) == (200, 200, 600)


@pytest.mark.parametrize(
    ("interval", "spans"),
    [
        ("1h", ["14:30-15:30", "15:30-16:30", "16:30-17:30", "17:30-18:00"]),
        ("2h", ["14:30-16:30", "16:30-18:00"]),
        ("1d", ["14:30-18:00"]),
    ],
)
async def test_bars_count_from_the_open_and_end_at_an_early_close(exchange, source, interval, spans):
    exchange.set_clock(CLOSE_MS + DAY_MS)
    bars = await source.bars("AAPL", interval, WEDNESDAY_CLOSE_MS, exchange.now_ms())
    assert [f"{rfc3339(bar.start_ms)[11:16]}-{rfc3339(bar.last_ms + 1)[11:16]}" for bar in bars] == spans


async def test_a_long_outage_is_read_in_pages(exchange, source):
    exchange.set_clock(CLOSE_MS)
    bars = await source.bars("AAPL", "1m", from_rfc3339("2025-11-17T00:00:00Z"), CLOSE_MS, priority=OWED_BARS)
    assert len(bars) == 8 * 390 + 210


@pytest.mark.parametrize("meta", [{}, {"regularMarketPrice": 7, "regularMarketTime": WEDNESDAY_CLOSE_MS // 1000}])
async def test_without_a_current_summary_the_last_row_is_the_quote(exchange, source, meta):
    values = {name: [5, 6.5, None] for name in ("open", "high", "low", "close", "volume")}
    times = [OPEN_MS // 1000 + seconds for seconds in (0, 437, 480)]
    result = {"meta": meta, "timestamp": times, "indicators": {"quote": [values]}}
    exchange.fail_rest("yahoo", 200, {"chart": {"result": [result]}})
    async with streaming(source, "AAPL") as sink:
        await until(lambda: sink.quotes)
    assert (sink.quotes[0].at_ms, sink.quotes[0].bid) == (OPEN_MS + 437_000, Decimal("6.5"))


async def test_readers_get_a_full_history_of_finished_bars_and_ask_once_a_bar(exchange, source):
    candles = Candles({"yahoo": source}, ExchangeClock(exchange))
    for now, last_end, asked in [
        ("28T15:10", "26T21:00", 1),
        ("28T15:29", "26T21:00", 1),
        ("28T15:31", "28T15:30", 2),
        ("28T16:10", "28T15:30", 2),
        ("28T18:01", "28T18:00", 3),
        ("30T12:00", "28T18:00", 3),
    ]:
        exchange.set_clock(f"2025-11-{now}:00Z")
        bars = await candles.closed("yahoo:AAPL", "1h", 500)
        assert (len(bars), rfc3339(bars[-1].last_ms + 1)[8:16]) == (500, last_end)
        assert len(exchange.requests("yahoo")) == asked
    minutes = await candles.closed("yahoo:AAPL", "1m", 500)
    assert len(minutes) == 500
    snapshot = build_snapshot(exchange.now_ms(), {"yahoo:AAPL": {"1h": bars, "1m": minutes}}, prices="simulated")
    assert snapshot.scorecards[0].signals_at == rfc3339(CLOSE_MS)


async def test_readers_see_no_step_at_a_split(exchange, source):
    candles = Candles({"yahoo": source}, ExchangeClock(exchange))
    exchange.set_clock(OPEN_MS - MINUTE_MS)
    exchange.split("AAPL", 4, 1)
    assert {bar.close for bar in await candles.closed("yahoo:AAPL", "1h", 500)} == {200}
    exchange.set_clock(OPEN_MS + MINUTE_MS)
    assert {bar.close for bar in await candles.closed("yahoo:AAPL", "1h", 500)} == {50}
