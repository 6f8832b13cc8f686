"""The signals of one market, and their ensemble."""

import numpy as np

from app.signals import indicators
from app.signals.columns import Columns, Floats
from app.signals.periods import STANDARD, Periods
from app.signals.rolling import known, mean, ratio, z_score
from skill_league.types.signals import Activity as Activity
from skill_league.types.signals import Conviction as Conviction
from skill_league.types.signals import Parts as Parts
from skill_league.types.signals import Signals as Signals
from skill_league.types.signals import Volatility as Volatility

_HIGH_ATR_RATIO, _LOW_ATR_RATIO = 1.3, 0.7
_HIGH_VOLUME_RATIO, _LOW_VOLUME_RATIO = 1.5, 0.5
_STRONG, _MODERATE = 0.6, 0.3
_WEIGHTS = {"rsi": 0.2, "macd": 0.2, "trend": 0.25, "z_score": 0.2, "volume": 0.15}
_FULL_HISTOGRAM = 0.002
_FULL_Z_SCORE = 3


class SignalSeries:
    """The signals at every bar, as arrays with NaN for what is missing. Value i uses only bars up to i."""

    def __init__(self, bars: Columns, periods: Periods = STANDARD) -> None:
        close = bars.close
        self.ema_fast = indicators.ema(close, periods.ema_fast)
        self.ema_slow = indicators.ema(close, periods.ema_slow)
        self.rsi = indicators.rsi(close, periods.rsi)
        self.atr = indicators.atr(bars, periods.atr)
        self.macd, self.macd_signal, self.macd_histogram = indicators.macd(
            close, periods.macd_fast, periods.macd_slow, periods.macd_signal
        )
        self.z_fast = z_score(close, periods.z_fast)
        self.z_slow = z_score(close, periods.z_slow)
        self.half_life_bars = indicators.half_life(close, periods.half_life)
        self.change_pct = indicators.change_pct(close, periods.cross_market)
        self.atr_ratio = ratio(self.atr, mean(self.atr, periods.atr_mean))
        self.volume_ratio = ratio(bars.volume, mean(bars.volume, periods.volume))
        trend = _side(close, self.ema_fast) + _side(close, self.ema_slow)
        self.parts: dict[str, Floats] = {
            "rsi": (self.rsi - 50) / 50,
            "macd": np.clip(self.macd_histogram / (close * _FULL_HISTOGRAM), -1, 1),
            "trend": trend,
            "z_score": np.clip(-self.z_fast / _FULL_Z_SCORE, -1, 1),
            "volume": np.clip((self.volume_ratio - 1) * np.sign(trend), -1, 1),
        }
        self.ensemble = sum((weight * self.parts[name] for name, weight in _WEIGHTS.items()), np.zeros(len(bars)))

    def at(self, index: int) -> Signals:
        def read(values: Floats) -> float | None:
            return known(values[index]) if len(values) else None

        return Signals(
            ema_fast=read(self.ema_fast),
            ema_slow=read(self.ema_slow),
            rsi=read(self.rsi),
            atr=read(self.atr),
            macd=read(self.macd),
            macd_signal=read(self.macd_signal),
            macd_histogram=read(self.macd_histogram),
            z_fast=read(self.z_fast),
            z_slow=read(self.z_slow),
            half_life_bars=read(self.half_life_bars),
            change_pct=read(self.change_pct),
            atr_ratio=read(self.atr_ratio),
            volatility=volatility(read(self.atr_ratio)),
            volume_ratio=read(self.volume_ratio),
            volume=activity(read(self.volume_ratio)),
            ensemble=read(self.ensemble),
            conviction=conviction(read(self.ensemble)),
            parts=Parts(**{name: read(values) for name, values in self.parts.items()}),
        )


def _side(close: Floats, average: Floats) -> Floats:
    return np.where(np.isnan(average), np.nan, np.where(close > average, 0.5, -0.5))


def conviction(ensemble: float | None) -> Conviction | None:
    if ensemble is None:
        return None
    return "STRONG" if abs(ensemble) > _STRONG else "MODERATE" if abs(ensemble) > _MODERATE else "WEAK"


def volatility(atr_ratio: float | None) -> Volatility | None:
    if atr_ratio is None:
        return None
    return "HIGH_VOL" if atr_ratio > _HIGH_ATR_RATIO else "LOW_VOL" if atr_ratio < _LOW_ATR_RATIO else "NORMAL"


def activity(volume_ratio: float | None) -> Activity | None:
    if volume_ratio is None:
        return None
    return "HIGH" if volume_ratio > _HIGH_VOLUME_RATIO else "LOW" if volume_ratio < _LOW_VOLUME_RATIO else "NORMAL"
