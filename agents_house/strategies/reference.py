"""The six reference strategies. They are plain textbook rules, offered as baselines and not as good trades."""

import math
from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, ClassVar, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import asdict

from agents_house.strategies.actions import Action, Held
from agents_house.strategies.strategy import Reversed, Situation, Strategy
from app.engine.times import HOUR_MS
from app.signals.columns import Columns, Floats
from app.signals.indicators import atr
from app.signals.periods import STANDARD

__all__ = ["STRATEGIES", "ReferenceStrategy", "Reversed", "parameters_of", "strategy_named", "tuned"]

Bars = Annotated[int, Meta(ge=2, le=200)]
Multiple = Annotated[float, Meta(ge=0.1, le=10)]

# A tight stop would otherwise ask for a position of many times equity.
_LARGEST_SIZE = 1.0


class _Signal(NamedTuple):
    is_long: bool
    why: str


class ReferenceStrategy(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Enters at the market and loses `risk_pct` of equity, before costs, at a stop `stop_atr` ATRs away.

    The target is `reward` times as far. A subclass says when to enter, and when to leave before either is reached.
    """

    name: ClassVar[str]
    _rule: ClassVar[str]
    interval: ClassVar[str] = "1h"

    risk_pct: Annotated[float, Meta(ge=0.1, le=3)] = 1.0
    stop_atr: Multiple = 2.0
    reward: Multiple = 2.0

    @property
    def summary(self) -> str:
        return self._rule.format(**asdict(self))

    @property
    def lookback(self) -> int:
        return max(self._span(), 2 * STANDARD.atr) + 1

    def decide(self, situation: Situation) -> Action | None:
        bars, price = situation.bars, situation.price
        if situation.held is not None:
            why = self._exit(bars, situation.held)
            return None if why is None else Action("close", situation.market, strategy=self.name, reasoning=why)
        if (signal := self._entry(bars)) is None or not (distance := self.stop_atr * atr(bars, STANDARD.atr)[-1]) > 0:
            return None
        sign, stop_share = 1 if signal.is_long else -1, distance / float(price)
        return Action(
            "open_long" if signal.is_long else "open_short",
            situation.market,
            size=_rounded(min(self.risk_pct / 100 / stop_share, _LARGEST_SIZE)),
            stop=price - sign * _rounded(distance),
            target=price + sign * _rounded(distance * self.reward),
            strategy=self.name,
            reasoning=f"{signal.why} The stop is {stop_share:.1%} away, and the target {self.reward:g} times as far.",
        )

    def _span(self) -> int:
        """How many bars before the last one the rules look at."""
        raise NotImplementedError

    def _entry(self, bars: Columns) -> _Signal | None:
        raise NotImplementedError

    def _exit(self, bars: Columns, held: Held) -> str | None:
        raise NotImplementedError


class Momentum(ReferenceStrategy, frozen=True, kw_only=True):
    name = "momentum"
    _rule = "Follows a move over {hours} hours that is {threshold} times the usual size, and leaves when it turns."

    hours: Bars = 8
    threshold: Multiple = 1.1

    def _span(self) -> int:
        return max(self.hours, 30)

    def _entry(self, bars: Columns) -> _Signal | None:
        returns = bars.close[1:] / bars.close[:-1] - 1
        usual, move = math.sqrt(_mean(returns * returns) * self.hours), self._move(bars)
        if abs(move) <= self.threshold * usual:
            return None
        way = "Up" if move > 0 else "Down"
        return _Signal(
            move > 0, f"{way} {abs(move):.1%} in {self.hours} hours, {abs(move) / usual:.1f} times the usual."
        )

    def _exit(self, bars: Columns, held: Held) -> str | None:
        if _is_against(move := self._move(bars), held):
            return f"The momentum has turned: {move:+.2%} over {self.hours} hours."
        return None

    def _move(self, bars: Columns) -> float:
        return float(bars.close[-1] / bars.close[-1 - self.hours] - 1)


class MeanReversion(ReferenceStrategy, frozen=True, kw_only=True):
    name = "mean-reversion"
    _rule = "Fades a close {threshold} standard deviations from its {hours}-hour mean, and leaves at that mean."

    hours: Bars = 16
    threshold: Multiple = 1.6

    def _span(self) -> int:
        return self.hours

    def _entry(self, bars: Columns) -> _Signal | None:
        gaps = self._gaps(bars)
        deviation = math.sqrt(_mean(gaps * gaps))
        if abs(gaps[-1]) <= self.threshold * deviation:
            return None
        stretch = f"{abs(gaps[-1]) / deviation:.1f} standard deviations {'below' if gaps[-1] < 0 else 'above'}"
        return _Signal(gaps[-1] < 0, f"The close is {stretch} its {self.hours}-hour mean; expecting a return to it.")

    def _exit(self, bars: Columns, held: Held) -> str | None:
        return f"Back at the {self.hours}-hour mean." if _is_against(-self._gaps(bars)[-1], held) else None

    def _gaps(self, bars: Columns) -> Floats:
        closes = bars.close[-self.hours :]
        return closes - _mean(closes)


class Breakout(ReferenceStrategy, frozen=True, kw_only=True):
    name = "breakout"
    _rule = "Follows a close outside the {hours}-hour range, and leaves on a {exit_hours}-hour break against it."

    hours: Bars = 12
    exit_hours: Bars = 6

    def _span(self) -> int:
        return max(self.hours, self.exit_hours)

    def _entry(self, bars: Columns) -> _Signal | None:
        return _break_of_range(bars, self.hours)

    def _exit(self, bars: Columns, held: Held) -> str | None:
        signal = _break_of_range(bars, self.exit_hours)
        return f"The breakout has failed. {signal.why}" if signal and signal.is_long != (held.side == "long") else None


class TrendPullback(ReferenceStrategy, frozen=True, kw_only=True):
    name = "trend-pullback"
    _rule = (
        "Joins the trend of the {fast_hours}- and {slow_hours}-hour means after two closes against it, until it ends."
    )

    fast_hours: Bars = 8
    slow_hours: Bars = 30
    reward: Multiple = 1.5

    def __post_init__(self) -> None:
        if self.fast_hours >= self.slow_hours:
            raise ValueError(f"fast_hours ({self.fast_hours}) must be less than slow_hours ({self.slow_hours})")

    def _span(self) -> int:
        return self.slow_hours

    def _entry(self, bars: Columns) -> _Signal | None:
        first, second, last = bars.close[-3:]
        trend = self._trend(bars)
        if not (first > second > last if trend > 0 else first < second < last):
            return None
        pause = "lower closes in an uptrend" if trend > 0 else "higher closes in a downtrend"
        means = f"the {self.fast_hours}-hour mean is {trend:+.2%} from the {self.slow_hours}-hour one"
        return _Signal(trend > 0, f"Two {pause}: {means}.")

    def _exit(self, bars: Columns, held: Held) -> str | None:
        if _is_against(self._trend(bars), held):
            return f"The trend is over: the {self.fast_hours}-hour mean has crossed the {self.slow_hours}-hour one."
        return None

    def _trend(self, bars: Columns) -> float:
        return _mean(bars.close[-self.fast_hours :]) / _mean(bars.close[-self.slow_hours :]) - 1


class _Timed(ReferenceStrategy, frozen=True, kw_only=True):
    hold_hours: Bars = 8

    def _exit(self, bars: Columns, held: Held) -> str | None:
        hours = round((int(bars.start_ms[-1]) + HOUR_MS - held.opened_ms) / HOUR_MS)
        return f"Neither stop nor target was reached in {hours} hours." if hours >= self.hold_hours else None


class Squeeze(_Timed, frozen=True, kw_only=True):
    name = "squeeze"
    _rule = "Follows a break from {hours} hours of bars under {threshold} of the usual height, for {hold_hours} hours."

    hours: Bars = 4
    threshold: Multiple = 0.9

    def _span(self) -> int:
        return self.hours + 24

    def _entry(self, bars: Columns) -> _Signal | None:
        if (signal := _break_of_range(bars, self.hours)) is None:
            return None
        heights = (bars.high - bars.low)[:-1]
        quiet, usual = _mean(heights[-self.hours :]), _mean(heights)
        if quiet >= self.threshold * usual:
            return None
        return _Signal(signal.is_long, f"A quiet spell, at {quiet / usual:.0%} of the usual range, ends. {signal.why}")


class VolumeSurge(_Timed, frozen=True, kw_only=True):
    name = "volume-surge"
    _rule = "Follows an hour with {threshold} times the {hours}-hour mean volume, for {hold_hours} hours."

    hours: Bars = 20
    threshold: Multiple = 1.4

    def _span(self) -> int:
        return self.hours

    def _entry(self, bars: Columns) -> _Signal | None:
        usual, move = _mean(bars.volume[-1 - self.hours : -1]), float(bars.close[-1] / bars.open[-1] - 1)
        if not (move and 0 < self.threshold * usual < bars.volume[-1]):
            return None
        way = "rose" if move > 0 else "fell"
        return _Signal(
            move > 0, f"The last hour {way} {abs(move):.2%} on {bars.volume[-1] / usual:.1f} times the usual volume."
        )


STRATEGIES: Mapping[str, ReferenceStrategy] = {
    kind.name: kind() for kind in (Momentum, MeanReversion, Breakout, TrendPullback, Squeeze, VolumeSurge)
}


def strategy_named(name: str, parameters: Mapping[str, object] | None = None) -> Strategy:
    """A reference strategy by name, or its reverse if the name ends in `-reversed`."""
    spelling = name.strip().lower().replace("_", "-").replace(" ", "-")
    original = tuned(spelling.removesuffix("-reversed"), parameters or {})
    return Reversed(original) if spelling.endswith("-reversed") else original


def tuned(name: str, parameters: Mapping[str, object]) -> ReferenceStrategy:
    """A reference strategy with other parameters. Raises `ValueError` for a bad name or value."""
    if name not in STRATEGIES:
        raise ValueError(f"There is no strategy {name[:40]!r}. The reference strategies are {', '.join(STRATEGIES)}.")
    try:
        return msgspec.convert(parameters, type(STRATEGIES[name]), strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"{name}: {error}. Its parameters are {', '.join(parameters_of(STRATEGIES[name]))}.") from None


def parameters_of(strategy: ReferenceStrategy) -> dict[str, float]:
    return asdict(strategy)


def _break_of_range(bars: Columns, hours: int) -> _Signal | None:
    close, before = bars.close[-1], slice(-1 - hours, -1)
    if close > (high := bars.high[before].max()):
        return _Signal(True, f"The close, {_price(close)}, is above the {hours}-hour high of {_price(high)}.")
    if close < (low := bars.low[before].min()):
        return _Signal(False, f"The close, {_price(close)}, is below the {hours}-hour low of {_price(low)}.")
    return None


def _is_against(direction: float, held: Held) -> bool:
    return direction < 0 if held.side == "long" else direction > 0


def _mean(values: Floats) -> float:
    # Summed exactly, so that no decision depends on the processor's order of adding.
    return math.fsum(values.tolist()) / len(values)


def _rounded(value: float) -> Decimal:
    return Decimal(f"{value:.4g}")


def _price(value: float) -> str:
    return np.format_float_positional(value, trim="-")
