import asyncio
from contextlib import suppress

import numpy as np
import pytest

from app.clock import Clock
from app.engine.times import DAY_MS, HOUR_MS, INTERVALS_MS, MINUTE_MS
from app.market import offline
from app.market.history import History
from app.market.offline import OfflineSource
from app.market.replay import Replay
from app.market.series import Series
from app.market.simulated import COINS, Simulation
from app.market.walk import walk_through
from app.venues.source import SourceError

ORIGIN_MS = 20_000 * DAY_MS
MINUTE_START_MS = ORIGIN_MS + 2 * DAY_MS + 9 * HOUR_MS + 7 * MINUTE_MS
BTC = "bybit:BTCUSDT"
SIMULATION = Simulation(3, ORIGIN_MS)


class SetClock(Clock):
    def now_ms(self):
        return self.offset_ms


class Tape:
    def __init__(self):
        self.quotes, self.prints, self.states = [], [], []
        self.on_quote, self.on_print = self.quotes.append, self.prints.append

    def on_connected(self, venue):
        self.states.append("up")

    def on_disconnected(self, venue, reason):
        self.states.append("down")


async def streamed(monkeypatch, timeline, times, venue="bybit", symbol="BTCUSDT"):
    """Streams while each sleep moves the clock to the next of `times`."""
    clock, tape, later = SetClock(times[0]), Tape(), list(times[1:])

    async def sleep(_seconds):
        if not later:
            raise asyncio.CancelledError
        clock.offset_ms = later.pop(0)

    source = OfflineSource(venue, timeline, clock)
    source.watch({symbol, "UNKNOWN"})
    with monkeypatch.context() as patch, suppress(asyncio.CancelledError):
        patch.setattr(offline.asyncio, "sleep", sleep)
        await source.stream(tape)
    return source, tape


def outline(prices):
    return prices[0], max(prices), min(prices), prices[-1]


@pytest.mark.anyio
@pytest.mark.parametrize(("venue", "symbol"), [("bybit", "BTCUSDT"), ("hyperliquid", "ETH")])
async def test_a_minute_of_prints_makes_its_bar_even_on_a_busy_loop(monkeypatch, venue, symbol):
    times = [*range(MINUTE_START_MS, MINUTE_START_MS + MINUTE_MS, 1700), MINUTE_START_MS + MINUTE_MS - 1]
    _, tape = await streamed(monkeypatch, SIMULATION, times, venue, symbol)
    [bar] = SIMULATION.between(MINUTE_START_MS, MINUTE_START_MS + 1).bars(f"{venue}:{symbol}")
    assert outline([each.price for each in tape.prints]) == (bar.open, bar.high, bar.low, bar.close)
    stamps = [quote.at_ms for quote in tape.quotes]
    assert stamps == sorted(set(stamps))
    assert (len(stamps), stamps[-1], tape.states) == (240, times[-1], ["up"])
    assert all(0 < quote.bid < quote.ask for quote in tape.quotes)


@pytest.mark.anyio
async def test_a_long_pause_is_a_disconnect(monkeypatch):
    _, tape = await streamed(monkeypatch, SIMULATION, [MINUTE_START_MS, MINUTE_START_MS + HOUR_MS])
    assert (tape.states, len(tape.quotes)) == (["up", "down", "up"], 2)


@pytest.mark.anyio
@pytest.mark.parametrize("interval", INTERVALS_MS)
async def test_the_unfinished_bar_holds_only_what_has_happened(monkeypatch, interval):
    now_ms = MINUTE_START_MS + 4100
    source, tape = await streamed(monkeypatch, SIMULATION, [MINUTE_START_MS, now_ms])
    *closed, last = await source.bars("BTCUSDT", interval, 0, now_ms + DAY_MS)
    past = SIMULATION.between(ORIGIN_MS, MINUTE_START_MS)
    assert closed == past.bars(BTC, INTERVALS_MS[interval])
    minutes = past.between(last.start_ms, now_ms).bars(BTC)
    prices = [price for bar in minutes for price in (bar.open, bar.high, bar.low, bar.close)]
    assert (last.open, last.high, last.low, last.close) == outline(prices + [each.price for each in tape.prints])
    assert last.last_ms == now_ms
    assert await source.bars("BTCUSDT", interval, now_ms + 1, now_ms + DAY_MS) == []


@pytest.mark.anyio
async def test_funding_and_turnover_come_from_the_past():
    bybit, hyperliquid = (
        OfflineSource(venue, SIMULATION, SetClock(MINUTE_START_MS)) for venue in ("bybit", "hyperliquid")
    )
    today_ms = ORIGIN_MS + 2 * DAY_MS
    settled = await bybit.settlements("BTCUSDT", today_ms - 16 * HOUR_MS, today_ms + DAY_MS, {today_ms})
    assert [each.at_ms for each in settled] == [today_ms - 8 * HOUR_MS, today_ms + 8 * HOUR_MS]
    outlook = bybit.outlook("BTCUSDT")
    assert (outlook.rate, outlook.next_ms) == (settled[-1].rate, today_ms + 16 * HOUR_MS)
    offerings = await hyperliquid.offerings()
    assert [each.instrument.symbol for each in offerings] == ["BTC", "ETH"]
    assert all(each.turnover > 20_000_000 for each in offerings)
    with pytest.raises(SourceError, match="no market 'BTC'"):
        await bybit.bars("BTC", "1m", 0, 1)


@pytest.mark.parametrize("ticks", [(5, 5, 5, 5), (5, 9, 5, 9), (5, 900, 1, 5), (100, 901, 99, 900), (9, 9, 1, 2)])
def test_a_walk_fits_any_bar(ticks):
    for minute in range(20):
        bar = Series(COINS[0].instruments[0], np.array([minute * MINUTE_MS]), np.array([ticks]), np.array([3.0]))
        walk = walk_through(bar)
        assert (outline(walk.ticks.tolist()), walk.volume[-1]) == (ticks, 3)


@pytest.mark.parametrize("hours", [1, 60, 240])
def test_a_replay_is_mostly_past_and_continues_without_a_jump(hours):
    recording = History("recorded prices", SIMULATION.between(ORIGIN_MS, ORIGIN_MS + hours * HOUR_MS).series.values())
    begun_ms = ORIGIN_MS + 500 * DAY_MS + 5 * HOUR_MS
    replay = Replay(recording, begun_ms)
    end_ms = replay.recorded_until_ms
    assert replay.shift_ms % DAY_MS == 0
    assert begun_ms - replay.start_ms >= hours * HOUR_MS / 2
    assert hours < 60 or begun_ms < end_ms
    before, after = replay.between(end_ms - MINUTE_MS, end_ms + MINUTE_MS).bars(BTC)
    assert before.close == after.open == recording.bars(BTC)[-1].close
    assert replay.between(0, end_ms).label == "recorded prices"
    assert "then simulated prices from" in replay.label
    assert len(replay.between(end_ms + 400 * DAY_MS, end_ms + 400 * DAY_MS + HOUR_MS).bars(BTC)) == 60


@pytest.mark.anyio
async def test_a_gap_in_a_recording_has_no_quotes(monkeypatch):
    series = SIMULATION.between(MINUTE_START_MS - MINUTE_MS, MINUTE_START_MS).series[BTC]
    holed = History("recorded prices", [series.followed_by([series.shifted(2 * MINUTE_MS)])])
    source, tape = await streamed(monkeypatch, holed, [MINUTE_START_MS, MINUTE_START_MS + 500])
    assert tape.quotes == []
    assert await source.bars("BTCUSDT", "1m", 0, MINUTE_START_MS) == series.bars()
