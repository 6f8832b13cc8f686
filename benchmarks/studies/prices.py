"""The simulated prices that the studies' leagues trade on."""

from collections.abc import Iterable, Iterator

import numpy as np
from msgspec.structs import replace

from app.engine.times import DAY_MS
from app.market.history import History
from app.market.series import Series, on_grid
from app.market.simulated import COINS, Simulation

# Every market's log price gains or loses this much a day: +35% or -26% in 30 days, on top of its own moves.
TREND = 0.01


def simulated(leagues: int, days: int, seed: int, markets: int = len(COINS)) -> Iterator[History]:
    """Each league has its own prices, on Bybit. Markets past the fourth are like SOL, each with moves of its own."""
    like = COINS[2]
    more = [
        replace(like, instruments=(replace(like.instruments[0], symbol=f"C{n}USDT"),))
        for n in range(len(COINS), markets)
    ]
    for league in range(leagues):
        drawn = Simulation(seed + league, 0, [*COINS, *more]).between(0, days * DAY_MS)
        yield History(drawn.label, (each for each in drawn.series.values() if each.instrument.venue == "bybit"))


def trending(histories: Iterable[History]) -> Iterator[History]:
    """Up and down by turns."""
    for number, history in enumerate(histories):
        trend = -TREND if number % 2 else TREND
        yield History(history.label, (_tilted(series, trend) for series in history.series.values()))


def _tilted(series: Series, trend: float) -> Series:
    growth = np.exp(trend * (series.start_ms - series.start_ms[0]) / DAY_MS)
    tilted = replace(series, ticks=on_grid(series.ticks * growth[:, None], series.instrument))
    return tilted.funded({each.at_ms: each.rate for each in series.settlements})
