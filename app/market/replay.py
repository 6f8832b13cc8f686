"""A recording moved to the present, so that a demo can trade on it."""

import numpy as np

from app.engine.times import DAY_MS, MINUTE_MS, rfc3339
from app.market.history import History
from app.market.series import Series
from app.market.simulated import LABEL, Coin, Simulation

_LEAST_DAILY_VOLATILITY, _MOST_DAILY_VOLATILITY = 0.005, 0.06


class Replay:
    """A timeline: the recording, shifted by whole days, and from `recorded_until_ms` a simulation that continues it.

    `begun_ms` is when the demo first started. The same value gives the same prices after a restart.
    """

    def __init__(self, recording: History, begun_ms: int, seed: int = 0) -> None:
        # All markets switch to simulated prices together, so that one label is true of them all.
        end_ms = min(int(series.start_ms[-1]) for series in recording.series.values()) + MINUTE_MS
        kept = [series for series in recording.between(recording.start_ms, end_ms).series.values() if len(series)]
        self.shift_ms = _shift_ms(recording.start_ms, end_ms, begun_ms)
        self.start_ms = recording.start_ms + self.shift_ms
        self.recorded_until_ms = end_ms + self.shift_ms
        self.label = (
            f"{recording.label}, then {LABEL} from {rfc3339(self.recorded_until_ms)[:16].replace('T', ' ')} UTC"
        )
        self._recorded = History(recording.label, (series.shifted(self.shift_ms) for series in kept))
        self._sequel = Simulation(seed, self.recorded_until_ms, [_coin_after(series) for series in kept])
        self.instruments = self._recorded.instruments

    def between(self, start_ms: int, end_ms: int) -> History:
        recorded = self._recorded.between(start_ms, end_ms)
        if end_ms <= self.recorded_until_ms:
            return recorded
        sequel = self._sequel.between(start_ms, end_ms).series
        return History(self.label, (series.followed_by([sequel[market]]) for market, series in recorded.series.items()))

    def series_between(self, market: str, start_ms: int, end_ms: int) -> Series:
        return self.between(start_ms, end_ms).series[market]


def _shift_ms(start_ms: int, end_ms: int, begun_ms: int) -> int:
    """Shifts by whole days, to keep funding times. At least a tenth of the recording, or a day, is left to play."""
    live_ms = min(DAY_MS, (end_ms - start_ms) // 10)
    shift_ms = -((end_ms - live_ms - begun_ms) // DAY_MS) * DAY_MS
    mostly_past = begun_ms - (start_ms + shift_ms) >= (end_ms - start_ms) // 2
    return shift_ms if mostly_past else shift_ms - DAY_MS


def _coin_after(series: Series) -> Coin:
    columns = series.columns()
    minutes_a_day = DAY_MS // MINUTE_MS
    volatility = np.sqrt(np.mean(np.log(columns.close / columns.open) ** 2) * minutes_a_day)
    return Coin(
        (series.instrument,),
        price=float(columns.close[-1]),
        daily_volatility=float(np.clip(volatility, _LEAST_DAILY_VOLATILITY, _MOST_DAILY_VOLATILITY)),
        daily_volume=float(columns.volume.mean()) * minutes_a_day,
    )
