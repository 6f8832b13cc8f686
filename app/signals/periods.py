"""The indicator settings that a user may change."""

from msgspec import Struct
from msgspec.structs import asdict

LONGEST_PERIOD = 200


class Periods(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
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


STANDARD = Periods()
