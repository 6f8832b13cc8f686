"""A simulated market in which no strategy has an edge.

Each coin's log price is a mix of Brownian motions, one shared and one its own, run at a random speed, less half their
variance. The speed is independent of the direction, so the price is a continuous martingale however wild the speed is.
A day's total move is drawn first and its path bridged to it, so any day can be had without the minutes before it.
"""

import math
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from app.engine.prices import Instrument
from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS, floor_ms
from app.market.history import History
from app.market.series import Series, on_grid
from app.signals.columns import Floats, Integers
from app.venues.common.trading_hours import US_STOCK_HOURS, TradingHours
from app.venues.registry import VENUES, spec_of

LABEL = "simulated prices"
SPOT_VENUES = frozenset(name for name, spec in VENUES.items() if not spec.funding_interval_ms)

_MINUTES = DAY_MS // MINUTE_MS
_STEPS_A_MINUTE = 4
_DAYS_A_BLOCK = 256
_DAYS_KEPT = 48
# Log variance, from day to day and from hour to hour: its standard deviation, and how much of it carries over.
_DAY_SPREAD, _DAY_MEMORY = 0.7, 0.8
_HOUR_SPREAD, _HOUR_MEMORY = 0.8, 0.75
# Each minute's return is Student's t with this many degrees of freedom, given its hour.
_TAIL_DEGREES = 5
# A closed market's value moves on unseen, with this share of an open minute's variance.
_CLOSED_PACE = 0.1
_FUNDING_SPREAD_AN_HOUR = 1e-5
_BLOCK_STREAM, _DAY_STREAM = range(2)


class Coin(Struct, frozen=True):
    """All of a coin's instruments follow one price. `shared` is the part of its variance that all coins share."""

    instruments: tuple[Instrument, ...]
    price: float
    daily_volatility: float
    daily_volume: float
    shared: float = 0.75


def _bybit(symbol: str, tick: str, step: str) -> Instrument:
    return Instrument("bybit", symbol, Decimal(tick), Decimal(step), Decimal(step), Decimal(5))


def _hyperliquid(symbol: str, tick: str, step: str) -> Instrument:
    return Instrument("hyperliquid", symbol, Decimal(tick), Decimal(step), Decimal(step), Decimal(10), 5)


COINS = (
    Coin((_bybit("BTCUSDT", "0.1", "0.001"), _hyperliquid("BTC", "0.1", "0.00001")), 100_000, 0.022, 6e4, 0.85),
    Coin((_bybit("ETHUSDT", "0.01", "0.01"), _hyperliquid("ETH", "0.01", "0.0001")), 3_000, 0.034, 1.2e6, 0.8),
    Coin((_bybit("SOLUSDT", "0.01", "0.1"),), 160, 0.04, 9e6, 0.7),
    Coin((_bybit("DOGEUSDT", "0.00001", "1"),), 0.2, 0.045, 2.5e9, 0.6),
)


class _Outline(NamedTuple):
    """A day's summary: the coins' opening log prices, its relative variance, and each motion's total move."""

    log_open: Floats
    variance: float
    moves: Floats


def random_stream(*key: int) -> np.random.RandomState:
    """NumPy promises the same numbers in every release for RandomState, and not for Generator."""
    return np.random.RandomState(np.random.PCG64([part % 2**64 for part in key]))


class Simulation:
    """A timeline without end. Its prices depend only on the seed and on the time since `origin_ms`."""

    def __init__(
        self,
        seed: int,
        origin_ms: int,
        coins: Sequence[Coin] = COINS,
        *,
        steps_a_minute: int = _STEPS_A_MINUTE,
        keeps_hours: bool | TradingHours = False,
    ) -> None:
        """Fewer steps are quicker to draw. `keeps_hours` limits bars to those hours; True means the US market's."""
        self.label = LABEL
        self.instruments = tuple(instrument for coin in coins for instrument in coin.instruments)
        self.start_ms = floor_ms(origin_ms, MINUTE_MS)
        self._seed = seed
        self._coins = coins
        self._steps_a_minute = steps_a_minute
        self._hours = keeps_hours if isinstance(keeps_hours, TradingHours) else US_STOCK_HOURS if keeps_hours else None
        self._rows = {instrument.market: row for row, instrument in enumerate(self.instruments)}
        shared = np.array([coin.shared for coin in coins])
        volatility = np.array([coin.daily_volatility for coin in coins])
        # A row for each motion, the shared one first, and a column for each coin.
        self._loadings = np.vstack([np.sqrt(shared), np.diag(np.sqrt(1 - shared))]) * volatility
        self._block = lru_cache(maxsize=2)(self._outline_block)
        self._day = lru_cache(maxsize=_DAYS_KEPT)(self._draw_day)

    def between(self, start_ms: int, end_ms: int) -> History:
        days = self._days(start_ms, end_ms)
        return History(self.label, (_joined(series, start_ms, end_ms) for series in zip(*days, strict=True)))

    def series_between(self, market: str, start_ms: int, end_ms: int) -> Series:
        return _joined([day[self._rows[market]] for day in self._days(start_ms, end_ms)], start_ms, end_ms)

    def _days(self, start_ms: int, end_ms: int) -> list[list[Series]]:
        first = max(0, (start_ms - self.start_ms) // DAY_MS)
        last = max(first, (end_ms - 1 - self.start_ms) // DAY_MS)
        return [self._day(day) for day in range(first, last + 1)]

    def _outline_block(self, wanted: int) -> list[_Outline]:
        log_open = np.log([coin.price for coin in self._coins])
        mood = 0.0
        for block in range(wanted + 1):
            random = random_stream(self._seed, _BLOCK_STREAM, block)
            moods = _wander(mood, random.standard_normal(_DAYS_A_BLOCK), _DAY_MEMORY)
            variance = np.exp(_DAY_SPREAD * moods - _DAY_SPREAD**2 / 2)[:, None]
            moves = random.standard_normal((_DAYS_A_BLOCK, len(self._loadings))) * np.sqrt(variance)
            returns = moves @ self._loadings - variance * (self._loadings**2).sum(axis=0) / 2
            levels = np.cumsum(np.vstack([log_open, returns]), axis=0)
            log_open, mood = levels[-1], moods[-1]
        return list(map(_Outline, levels, variance[:, 0].tolist(), moves))

    def _draw_day(self, day: int) -> list[Series]:
        outline = self._block(day // _DAYS_A_BLOCK)[day % _DAYS_A_BLOCK]
        random = random_stream(self._seed, _DAY_STREAM, day)
        starts = self.start_ms + day * DAY_MS + MINUTE_MS * np.arange(_MINUTES, dtype=np.int64)
        is_open = _in_hours(starts, self._hours) if self._hours else np.full(_MINUTES, True)
        paces = np.where(is_open, 1.0, _CLOSED_PACE)
        shares = _variance_shares(random, len(self._loadings), paces, self._steps_a_minute)
        free = random.standard_normal(shares.shape) * np.sqrt(shares * outline.variance)
        moves = free + shares * (outline.moves - free.sum(axis=0))
        variance = (shares * outline.variance) @ self._loadings**2
        path = np.cumsum(np.vstack([outline.log_open, moves @ self._loadings - variance / 2]), axis=0)
        drawn = []
        for column, coin in enumerate(self._coins):
            prices = np.exp(_log_bars(random, path[:, column], variance[:, column]))
            pace = np.sqrt(variance[:, column].reshape(_MINUTES, -1).sum(axis=1) * _MINUTES) / coin.daily_volatility
            for instrument in coin.instruments:
                volume = coin.daily_volume / _MINUTES * pace * random.lognormal(0, 0.4, _MINUTES)
                lots = np.ceil(volume / float(instrument.step))
                ticks = on_grid(prices / float(instrument.tick), instrument)
                series = Series(instrument, starts, ticks, lots / float(1 / instrument.step))
                if self._hours:
                    series = Series(instrument, starts[is_open], ticks[is_open], series.volume[is_open])
                elif interval_ms := spec_of(instrument.venue).funding_interval_ms:
                    series = series.funded(_funding_rates(random, interval_ms, int(starts[0])))
                drawn.append(series)
        return drawn


def _joined(days: Sequence[Series], start_ms: int, end_ms: int) -> Series:
    head, *rest = (series.between(start_ms, end_ms) for series in days)
    return head.followed_by(rest)


def _in_hours(starts: Integers, hours: TradingHours) -> NDArray[np.bool_]:
    is_open = np.full(len(starts), False)
    for session in hours.sessions_between(int(starts[0]), int(starts[-1])):
        is_open[slice(*starts.searchsorted(session))] = True
    return is_open


def _wander(start: float, shocks: Floats, memory: float) -> Floats:
    """An autoregression with unit variance."""
    values = []
    for shock in (shocks * math.sqrt(1 - memory**2)).tolist():
        start = memory * start + shock
        values.append(start)
    return np.array(values)


def _variance_shares(random: np.random.RandomState, motions: int, paces: Floats, steps_a_minute: int) -> Floats:
    """How each motion's variance is spread over the steps of a day."""
    moods = _wander(random.standard_normal(), random.standard_normal(DAY_MS // HOUR_MS), _HOUR_MEMORY)
    spells = (np.repeat(np.exp(_HOUR_SPREAD * moods), HOUR_MS // MINUTE_MS) * paces)[:, None]
    weights = np.repeat(spells / random.chisquare(_TAIL_DEGREES, (_MINUTES, motions)), steps_a_minute, axis=0)
    shares: Floats = weights / weights.sum(axis=0)
    return shares


def _log_bars(random: np.random.RandomState, path: Floats, variance: Floats) -> Floats:
    """Highs and lows are those of the continuous path, drawn from the law of a Brownian bridge's extremes.

    The extremes of the steps alone would overshoot each level that they cross, and a stop filled at its level would
    earn the overshoot.
    """
    before, after = path[:-1], path[1:]
    up, down = np.sqrt((after - before) ** 2 + 2 * variance * random.standard_exponential((2, len(variance))))
    high = ((before + after + up) / 2).reshape(_MINUTES, -1).max(axis=1)
    low = ((before + after - down) / 2).reshape(_MINUTES, -1).min(axis=1)
    edges = path[:: len(after) // _MINUTES]
    return np.column_stack([edges[:-1], high, low, edges[1:]])


def _funding_rates(random: np.random.RandomState, interval_ms: int, start_ms: int) -> dict[int, Decimal]:
    """Independent rates around zero: a rate that could be foreseen would pay whoever took the other side."""
    times = range(start_ms + -start_ms % interval_ms, start_ms + DAY_MS, interval_ms)
    rates = random.standard_normal(len(times)) * _FUNDING_SPREAD_AN_HOUR * interval_ms / HOUR_MS
    return {at_ms: Decimal(round(rate * 1e8)).scaleb(-8) for at_ms, rate in zip(times, rates.tolist(), strict=True)}
