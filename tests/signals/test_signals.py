import numpy as np
import pandas as pd
import pytest
import talib
from msgspec.structs import asdict
from scipy import stats

from app.engine.times import DAY_MS, HOUR_MS
from app.market.simulated import Simulation
from app.signals.columns import Columns
from app.signals.cross import PairSeries, PairSignals, strongest_first
from app.signals.periods import Periods
from app.signals.single import SignalSeries, activity, conviction, volatility
from app.signals.state import StateSeries

HISTORY = Simulation(2, 0).between(0, 15 * DAY_MS)
BTC, ETH = (HISTORY.columns(f"bybit:{coin}USDT", HOUR_MS) for coin in ("BTC", "ETH"))


def recorded(path):
    frame = pd.read_csv(path)
    return Columns(frame.time.to_numpy(), *(frame[name].to_numpy(float) for name in frame.columns[1:]))


def line(closes):
    closes = np.array(closes, dtype=float)
    return Columns(np.arange(len(closes)), closes, closes, closes, closes, np.zeros(len(closes)))


@pytest.mark.parametrize("periods", [Periods(), Periods(ema_fast=5, ema_slow=90, rsi=7, atr=30, macd_fast=8)])
@pytest.mark.parametrize(
    "name",
    [
        "spy_2020_2021/SPY_1h",
        "binance_spot_crash_2024-08-05/ETHUSDT_1m",
        "binance_perp_2025-05/BTCUSDT_1m",
        "bybit_perp_2025-06/DOGEUSDT_1m",
    ],
)
def test_indicators_agree_with_ta_lib(shared, name, periods):
    bars = recorded(shared / "market" / f"{name}.csv.gz")
    ours = SignalSeries(bars, periods)
    np.testing.assert_allclose(ours.ema_fast, talib.EMA(bars.close, periods.ema_fast), rtol=1e-10)
    np.testing.assert_allclose(ours.ema_slow, talib.EMA(bars.close, periods.ema_slow), rtol=1e-10)
    np.testing.assert_allclose(ours.rsi, talib.RSI(bars.close, periods.rsi), rtol=1e-9)
    np.testing.assert_allclose(ours.atr, talib.ATR(bars.high, bars.low, bars.close, periods.atr), rtol=1e-9)
    theirs = talib.MACD(bars.close, periods.macd_fast, periods.macd_slow, periods.macd_signal)
    for mine, other in zip((ours.macd, ours.macd_signal, ours.macd_histogram), theirs, strict=True):
        np.testing.assert_allclose(mine[200:], other[200:], atol=bars.close[0] * 1e-12)


def test_the_ensemble_and_statistics_follow_their_definitions():
    series, close = SignalSeries(BTC), BTC.close
    rsi, histogram, ranges = talib.RSI(close), talib.MACD(close)[2], talib.ATR(BTC.high, BTC.low, close)
    averages = talib.EMA(close, 20), talib.EMA(close, 50)
    for now in range(200, len(BTC)):
        seen, signals = close[: now + 1], series.at(now)
        trend = sum(0.5 if close[now] > average[now] else -0.5 for average in averages)
        volume = BTC.volume[now] / BTC.volume[now - 19 : now + 1].mean()
        z20 = (seen[-1] - seen[-20:].mean()) / seen[-20:].std()
        parts = [(rsi[now] - 50) / 50, histogram[now] / (close[now] * 0.002), trend, -z20 / 3]
        parts.append((volume - 1) * np.sign(trend))
        assert signals.ensemble == pytest.approx(np.clip(parts, -1, 1) @ [0.2, 0.2, 0.25, 0.2, 0.15])
        assert signals.z_slow == pytest.approx((seen[-1] - seen[-50:].mean()) / seen[-50:].std())
        assert signals.atr_ratio == pytest.approx(ranges[now] / ranges[now - 49 : now + 1].mean())
        slope = np.polyfit(np.log(seen[-51:-1]), np.log(seen[-50:]), 1)[0]
        assert signals.half_life_bars == (pytest.approx(-np.log(2) / np.log(slope)) if 0 < slope < 1 else None)


def test_a_gap_that_halves_every_four_bars_has_that_half_life():
    assert SignalSeries(line(100 * np.exp(0.5 ** (np.arange(51) / 4)))).at(-1).half_life_bars == pytest.approx(4)
    assert SignalSeries(line(100 * 1.01 ** np.arange(60))).at(-1).half_life_bars is None


def test_labels_change_beyond_their_thresholds():
    assert [*map(conviction, (-0.61, 0.6, -0.31, 0.3))] == ["STRONG", "MODERATE", "MODERATE", "WEAK"]
    assert [*map(volatility, (1.31, 1.3, 0.7, 0.69))] == ["HIGH_VOL", "NORMAL", "NORMAL", "LOW_VOL"]
    assert [*map(activity, (1.51, 1.5, 0.5, 0.49))] == ["HIGH", "NORMAL", "NORMAL", "LOW"]


def test_btc_against_eth_follows_its_definitions_and_skips_missing_bars():
    series, sizes, alignments = PairSeries(BTC, ETH[3:]), [], set()
    for now in range(23, len(BTC)):
        btc, eth, signals = BTC.close[now - 20 : now + 1], ETH.close[now - 20 : now + 1], series.at(now - 3)
        assert signals.correlation == pytest.approx(np.corrcoef(np.diff(np.log(btc)), np.diff(np.log(eth)))[0, 1])
        assert signals.divergence == pytest.approx(stats.zscore(np.log(btc / eth)[1:])[-1])
        assert signals.leader == ("BTC" if btc[-1] / btc[0] > eth[-1] / eth[0] else "ETH")
        sizes.append(abs(signals.divergence))
        if len(sizes) > 5:
            expected = "DIVERGENCE" if sizes[-1] > 2 else "CONVERGING" if max(sizes[-6:]) > 2 else "ALIGNED"
            assert signals.alignment == expected
            alignments.add(expected)
    assert len(alignments) == 3
    assert strongest_first({"c": 1.0, "d": None, "b": -2.0, "a": 1.0}) == ["a", "c", "b"]


@pytest.mark.parametrize("length", [1, 2, 15, 20, 21, 34, 50, 64, 200, 301])
def test_a_value_is_the_same_without_the_later_bars(length):
    assert SignalSeries(BTC).at(length - 1) == SignalSeries(BTC[:length]).at(-1)
    assert PairSeries(BTC, ETH).at(length - 1) == PairSeries(BTC[:length], ETH[:length]).at(-1)
    assert StateSeries(BTC).at(length - 1) == StateSeries(BTC[:length]).at(-1)


@pytest.mark.parametrize("length", [0, 1, 14])
def test_too_few_bars_give_none(length):
    figures = asdict(SignalSeries(BTC[:length]).at(-1))
    parts = asdict(figures.pop("parts"))
    assert {*figures.values(), *parts.values()} == {None}
    assert PairSeries(BTC[:length], ETH).at(-1) == PairSignals()


def test_no_variance_gives_none():
    flat = line([0.1] * 250)
    signals = SignalSeries(flat).at(-1)
    assert (signals.ema_fast, signals.atr, signals.macd) == (0.1, 0, 0)
    assert {signals.rsi, signals.z_fast, signals.half_life_bars, signals.volume, signals.ensemble} == {None}
    assert (PairSeries(flat, flat).at(-1), StateSeries(flat).at(-1)) == (PairSignals(), None)


@pytest.mark.parametrize("setting", [{"rsi": 1}, {"atr": 201}, {"volume": 2.5}, {"ema_fast": 50}])
def test_a_bad_period_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        Periods(**setting)


def test_the_market_state_on_spy(shared):
    spy = recorded(shared / "market/spy_2020_2021/SPY_1h.csv.gz")
    ranges = talib.ATR(spy.high, spy.low, spy.close, 14)
    ratio, average = ranges / talib.SMA(ranges, 186), talib.SMA(spy.close, 200)
    bear = spy.close < average
    expected = np.select(
        [np.isnan(average), ratio > 2, bear & (ratio > 1.3), bear, ratio > 1.3, ratio < 0.7],
        [None, "NO_TRADE", "BEAR_VOLATILE", "BEAR_NORMAL", "BULL_VOLATILE", "BULL_CALM"],
        "BULL_NORMAL",
    )
    series = StateSeries(spy)
    states = pd.Series([series.at(index) for index in range(len(spy))], pd.to_datetime(spy.start_ms, unit="ms"))
    assert states.fillna("").tolist() == [state or "" for state in expected]
    for circuit_breaker_day in ("2020-03-09", "2020-03-12", "2020-03-16", "2020-03-18"):
        assert "NO_TRADE" in set(states[circuit_breaker_day:circuit_breaker_day])
    assert set(states["2020-03-02":"2020-03-23"]) == {"NO_TRADE", "BEAR_VOLATILE"}
    assert all(state.startswith("BULL") for state in states["2020-08-01":"2020-08-31"])
