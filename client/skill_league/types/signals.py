"""The signals in a snapshot, and the periods that they are measured over."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

Conviction = Literal["STRONG", "MODERATE", "WEAK"]
Volatility = Literal["HIGH_VOL", "NORMAL", "LOW_VOL"]
Activity = Literal["HIGH", "NORMAL", "LOW"]
Alignment = Literal["ALIGNED", "DIVERGENCE", "CONVERGING"]
Leader = Literal["BTC", "ETH"]
State = Literal["NO_TRADE", "BEAR_VOLATILE", "BEAR_NORMAL", "BULL_VOLATILE", "BULL_CALM", "BULL_NORMAL"]

LONGEST_PERIOD = 200


class Parts(Struct, frozen=True):
    """What the ensemble is made of, before weighting. Each is between -1 and 1."""

    rsi: float | None
    macd: float | None
    trend: float | None
    z_score: float | None
    volume: float | None


class Signals(Struct, frozen=True):
    """A market at one bar's close. None where there are too few bars or no variance."""

    ema_fast: float | None
    ema_slow: float | None
    rsi: float | None
    atr: float | None
    macd: float | None
    macd_signal: float | None
    macd_histogram: float | None
    z_fast: float | None
    z_slow: float | None
    half_life_bars: float | None
    change_pct: float | None
    atr_ratio: float | None
    volatility: Volatility | str | None
    volume_ratio: float | None
    volume: Activity | str | None
    ensemble: float | None
    conviction: Conviction | str | None
    parts: Parts


class PairSignals(Struct, frozen=True):
    """BTC against ETH. `divergence` is in standard deviations, and positive when BTC is dear."""

    correlation: float | None = None
    divergence: float | None = None
    alignment: Alignment | str | None = None
    leader: Leader | str | None = None


class Periods(Struct, frozen=True, kw_only=True):
    """Each is a number of bars."""

    ema_fast: int = 20
    ema_slow: int = 50
    rsi: int = 14
    atr: int = 14
    atr_mean: int = 50
    macd_fast: int = 12
    macd_slow: int = 26
    macd_signal: int = 9
    z_fast: int = 20
    z_slow: int = 50
    half_life: int = 50
    volume: int = 20
    cross_market: int = 20

    def __post_init__(self) -> None:
        periods = asdict(self)
        for name, bars in periods.items():
            if type(bars) is not int or not 2 <= bars <= LONGEST_PERIOD:
                raise ValueError(f"The period {name} is {bars!r}. It must be a whole number, 2 to {LONGEST_PERIOD}.")
        for kind in ("ema", "macd", "z"):
            fast, slow = periods[f"{kind}_fast"], periods[f"{kind}_slow"]
            if fast >= slow:
                raise ValueError(f"{kind}_fast ({fast}) must be shorter than {kind}_slow ({slow}).")
