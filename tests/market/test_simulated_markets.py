import pytest

from app.engine.times import DAY_MS, HOUR_MS, from_rfc3339, rfc3339
from app.market.offline import OfflineSource
from app.market.simulated import Simulation
from app.market.simulated_markets import SimulatedMarkets
from tests.support.exchange_clients import SetClock

pytestmark = pytest.mark.anyio

# From the Wednesday before Thanksgiving, over the half day and the weekend.
ORIGIN_MS = from_rfc3339("2025-11-26T00:00:00Z")
END_MS = ORIGIN_MS + 5 * DAY_MS
MARKETS = [("yahoo", "AAPL"), ("kraken", "BTCUSD"), ("binance", "FILUSDT"), ("hyperliquid", "FIL")]
TIMELINE = SimulatedMarkets(5, ORIGIN_MS, MARKETS)


def bars(timeline, market):
    return timeline.series_between(market, ORIGIN_MS, ORIGIN_MS + DAY_MS).bars()


async def test_a_stock_trades_only_in_its_sessions_and_gaps_between_them():
    source = OfflineSource("yahoo", TIMELINE, SetClock(END_MS))
    days = await source.bars("AAPL", "1d", ORIGIN_MS, END_MS)
    assert [(rfc3339(bar.start_ms)[8:16], rfc3339(bar.last_ms + 1)[8:16]) for bar in days] == [
        ("26T14:30", "26T21:00"),
        ("28T14:30", "28T18:00"),
    ]
    assert days[0].close != days[1].open
    assert len(await source.bars("AAPL", "1h", ORIGIN_MS, END_MS)) == 7 + 4
    assert source.closed_until_ms("AAPL", END_MS) == from_rfc3339("2025-12-01T14:30:00Z")


def test_one_coin_has_one_path_on_every_venue_and_only_perpetuals_have_funding():
    usual = bars(Simulation(5, ORIGIN_MS), "bybit:BTCUSDT")
    assert [bar.close for bar in bars(TIMELINE, "kraken:BTCUSD")] == [bar.close for bar in usual]
    spot, perpetual = (
        [float(bar.close) for bar in bars(TIMELINE, key)] for key in ("binance:FILUSDT", "hyperliquid:FIL")
    )
    assert spot == pytest.approx(perpetual, rel=0.002)
    history = TIMELINE.between(ORIGIN_MS, ORIGIN_MS + 12 * HOUR_MS)
    assert [market for market, series in history.series.items() if series.settlements] == ["hyperliquid:FIL"]


def test_prices_depend_on_the_seed_and_not_on_the_order_of_the_markets():
    assert bars(SimulatedMarkets(5, ORIGIN_MS, MARKETS[::-1]), "yahoo:AAPL") == bars(TIMELINE, "yahoo:AAPL")
    assert bars(SimulatedMarkets(6, ORIGIN_MS, MARKETS), "yahoo:AAPL") != bars(TIMELINE, "yahoo:AAPL")
