"""Short stretches of one market's prices, for random orders to be tried on."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from app.engine.prices import Bar, Instrument, Print, Quote
from app.engine.times import HOUR_MS, MINUTE_MS, SECOND_MS
from app.market.history import History
from app.market.series import CLOSE, HIGH, LOW, Series
from app.market.simulated import random_stream

Update = Bar | Quote | Print

WILD_RANGE = 0.005
_LOOKBACK_BARS = 30
_HELD_BARS = 30
# Much longer than an episode, so that those of different clusters seldom share a bar.
_CLUSTER_MS = 6 * HOUR_MS


class Episode(NamedTuple):
    """Orders are sent after `before`, and what is left of them is closed or cancelled on `after`."""

    instrument: Instrument
    cluster: int
    # The last price that the agents saw, and the usual move that they measure distances in.
    price: Decimal
    move: Decimal
    # The side that a leak points to. Only the controls use it.
    tip: int
    before: Sequence[Update]
    during: Sequence[Update]
    after: Sequence[Update]


def bar_episodes(history: History, count: int, seed: int, *, wild: bool = False) -> list[Episode]:
    """Random minutes. `wild` keeps to those that follow a minute with a range above WILD_RANGE."""
    markets = list(history.series.values())
    moments = [(series, row) for series in markets for row in _usable_rows(series, wild)]
    chosen = random_stream(seed).permutation(len(moments))[:count]
    return [_bar_episode(*moments[index]) for index in chosen]


def _usable_rows(series: Series, wild: bool) -> list[int]:
    rows = np.arange(_LOOKBACK_BARS + 1, len(series) - _HELD_BARS - 1)
    span_ms = series.start_ms[rows + _HELD_BARS + 1] - series.start_ms[rows - 1]
    rows = rows[span_ms == (_HELD_BARS + 2) * MINUTE_MS]
    if wild:
        rows = rows[series.ticks[rows - 1, HIGH] > series.ticks[rows - 1, LOW] * (1 + WILD_RANGE)]
    return list(rows.tolist())


def _bar_episode(series: Series, row: int) -> Episode:
    at_ms = int(series.start_ms[row])
    last, *during, final = series.between(at_ms - MINUTE_MS, at_ms + (_HELD_BARS + 1) * MINUTE_MS).bars()
    moves = np.diff(series.ticks[row - _LOOKBACK_BARS - 1 : row, CLOSE]).astype(float)
    move = max(1, round(float(np.sqrt(np.mean(moves**2))))) * series.instrument.tick
    look_ahead = int(during[0].close.compare(during[0].open))
    return Episode(series.instrument, at_ms // _CLUSTER_MS, last.close, move, look_ahead, [last], during, [final])


def as_quotes(episode: Episode, steps: int) -> Episode:
    """The wrong way to play bars: open, low, high and close (high first in a falling bar), `steps` quotes a leg."""

    def walk(bars: Sequence[Update]) -> Iterator[Quote]:
        for bar in bars:
            assert isinstance(bar, Bar)
            extremes = (bar.low, bar.high) if bar.close >= bar.open else (bar.high, bar.low)
            legs = pairwise([bar.open, *extremes, bar.close])
            prices = [bar.open, *(a + (b - a) * step / steps for a, b in legs for step in range(1, steps + 1))]
            for index, price in enumerate(prices):
                yield Quote(bar.market, bar.start_ms + index * MINUTE_MS // len(prices), price, price)

    before, during, after = (list(walk(bars)) for bars in (episode.before, episode.during, episode.after))
    return episode._replace(before=before, during=during, after=after)


def inside_four_quotes(episode: Episode) -> Episode:
    """Four quotes to a bar, with the orders sent at the second. Going against the move just seen is the tip."""
    episode = as_quotes(episode, 1)
    opening, extreme, *rest = episode.during
    assert isinstance(opening, Quote)
    assert isinstance(extreme, Quote)
    return episode._replace(
        price=extreme.bid,
        tip=int(opening.bid.compare(extreme.bid)),
        before=[*episode.before, opening, extreme],
        during=[replace(extreme, at_ms=extreme.at_ms + SECOND_MS), *rest],
    )
