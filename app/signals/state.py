"""The state of the wider market, from SPY's hourly bars."""

from app.signals.columns import Columns
from app.signals.indicators import atr
from app.signals.periods import STANDARD
from app.signals.rolling import known, mean, ratio
from app.signals.single import volatility
from skill_league.types.signals import State as State

TREND_BARS = 200
# Averages all the ATRs in those bars. A short mean rises with a panic, and would call March 2020 tradable.
_ATR_MEAN_BARS = TREND_BARS - STANDARD.atr
_NO_TRADE_ATR_RATIO = 2


class StateSeries:
    """The state at every bar. Value i uses only bars up to i. A user's periods do not change it."""

    def __init__(self, spy: Columns) -> None:
        ranges = atr(spy, STANDARD.atr)
        self.atr_ratio = ratio(ranges, mean(ranges, _ATR_MEAN_BARS))
        self.mean = mean(spy.close, TREND_BARS)
        self._close = spy.close

    def at(self, index: int) -> State | None:
        if not len(self._close):
            return None
        atr_ratio, average = known(self.atr_ratio[index]), known(self.mean[index])
        if atr_ratio is None or average is None:
            return None
        if atr_ratio > _NO_TRADE_ATR_RATIO:
            return "NO_TRADE"
        regime = volatility(atr_ratio)
        if self._close[index] < average:
            return "BEAR_VOLATILE" if regime == "HIGH_VOL" else "BEAR_NORMAL"
        return "BULL_VOLATILE" if regime == "HIGH_VOL" else "BULL_CALM" if regime == "LOW_VOL" else "BULL_NORMAL"
