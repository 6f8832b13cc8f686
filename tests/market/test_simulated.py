from decimal import Decimal

import numpy as np
import pytest
from scipy import stats

from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS
from app.market.simulated import COINS, Coin, Simulation

ORIGIN_MS = 20_000 * DAY_MS
BTC, ETH = "bybit:BTCUSDT", "bybit:ETHUSDT"


@pytest.fixture(scope="module")
def season():
    return Simulation(1, ORIGIN_MS).between(ORIGIN_MS, ORIGIN_MS + 90 * DAY_MS)


def returns(history, market, interval_ms=MINUTE_MS):
    bars = history.columns(market, interval_ms)
    return bars.close / bars.open - 1


def test_a_restart_years_later_continues_the_same_path():
    later_ms = ORIGIN_MS + 1024 * DAY_MS
    running = Simulation(5, ORIGIN_MS).between(later_ms - 2 * DAY_MS, later_ms + HOUR_MS).bars(BTC)
    restarted = Simulation(5, ORIGIN_MS).between(later_ms, later_ms + HOUR_MS).bars(BTC)
    assert restarted == running[-60:]
    assert restarted[0].open == running[-61].close
    assert restarted != Simulation(6, ORIGIN_MS).between(later_ms, later_ms + HOUR_MS).bars(BTC)


def test_nothing_precedes_the_origin():
    assert list(Simulation(1, ORIGIN_MS).between(0, ORIGIN_MS).minutes()) == []


def test_bars_are_possible_and_join_up(season):
    assert season.label == "simulated prices"
    assert season.gaps() == {}
    for market in season.series:
        bars = season.columns(market)
        assert (bars.open[1:] == bars.close[:-1]).all()
        assert (bars.high >= np.maximum(bars.open, bars.close)).all()
        assert (bars.low <= np.minimum(bars.open, bars.close)).all()
        assert (bars.volume > 0).all()


def test_prices_keep_to_each_venues_grid(season):
    day = season.between(ORIGIN_MS, ORIGIN_MS + DAY_MS)
    for instrument in day.instruments:
        prices = {price for bar in day.bars(instrument.market) for price in (bar.open, bar.high, bar.low)}
        assert all(price % instrument.tick_at(price) == 0 for price in prices)


def test_tails_are_fat_and_wild_spells_last(season):
    assert stats.kurtosis(returns(season, BTC)) > 5
    sizes = np.abs(returns(season, BTC, HOUR_MS))
    assert np.corrcoef(sizes[1:], sizes[:-1])[0, 1] > 0.1


def test_coins_move_together_and_venues_agree(season):
    assert 0.7 < np.corrcoef(returns(season, BTC), returns(season, ETH))[0, 1] < 0.9
    assert np.abs(season.columns(BTC).close / season.columns("hyperliquid:BTC").close - 1).max() < 1e-4


@pytest.mark.parametrize("minutes", [1, 5, 60, 240])
def test_the_last_move_says_nothing_of_the_next(season, minutes):
    moves = returns(season, ETH, minutes * MINUTE_MS)
    assert abs(stats.ttest_1samp(np.sign(moves[:-1]) * moves[1:], 0).statistic) < 3.5


@pytest.mark.parametrize("distance", [0.0002, 0.001, -0.0002, -0.001])
def test_a_fill_at_a_level_inside_the_bar_gains_nothing(season, distance):
    bars = season.columns(BTC)
    level = bars.open * (1 + distance)
    reached = bars.high >= level if distance > 0 else bars.low <= level
    assert abs(stats.ttest_1samp((bars.close / level - 1)[reached], 0).statistic) < 3.5


def test_the_mean_price_does_not_drift():
    # So wild that leaving out half the variance would add 4.6% a day, over five standard errors.
    wild = [Coin(COINS[0].instruments[:1], 100_000, 0.3, 1)]
    outlines = [Simulation(seed, ORIGIN_MS, wild)._block(0) for seed in range(20)]
    growth = np.concatenate([np.exp(np.diff([day.log_open[0] for day in block])) for block in outlines])
    assert abs(stats.ttest_1samp(growth, 1).statistic) < 3.5


def test_funding_falls_on_each_venues_hours_at_the_open():
    start_ms = ORIGIN_MS + 37 * MINUTE_MS
    minutes = list(Simulation(1, start_ms).between(start_ms, start_ms + DAY_MS).minutes())
    assert [minute.start_ms for minute in minutes] == list(range(start_ms, start_ms + DAY_MS, MINUTE_MS))
    hours = {BTC: [], "hyperliquid:BTC": []}
    for minute in minutes:
        opens = {bar.market: bar.open for bar in minute.bars}
        for settlement in minute.settlements:
            assert (settlement.at_ms, settlement.price) == (minute.start_ms, opens[settlement.market])
            assert abs(settlement.rate) < Decimal("0.001")
            hours.get(settlement.market, []).append((settlement.at_ms - ORIGIN_MS) / HOUR_MS)
    assert hours == {BTC: [8, 16, 24], "hyperliquid:BTC": list(range(1, 25))}
