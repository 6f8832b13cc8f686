"""A made-up path through a one-minute bar, for streaming it as quotes."""

import zlib
from typing import NamedTuple

import numpy as np

from app.engine.times import MINUTE_MS
from app.market.series import Series, on_grid
from app.market.simulated import random_stream
from app.signals.columns import Floats, Integers

STEP_MS = 250
_STEPS = MINUTE_MS // STEP_MS
_CANDIDATES = 48


class Walk(NamedTuple):
    """At each step of the minute, the price in ticks and the volume so far."""

    ticks: Integers
    volume: Floats


def walk_through(minute: Series) -> Walk:
    """Starts at the bar's open, touches its high and its low, and ends at its close; the same each time.

    Straight lines between the four prices would give the next quote away. This takes, of many random paths from open
    to close, the one that best fits the high and low, and stretches it to fit exactly.
    """
    open_, high, low, close = minute.ticks[0].tolist()
    random = random_stream(zlib.crc32(minute.instrument.market.encode()), int(minute.start_ms[0]))
    # Garman and Klass's estimate of the bar's variance.
    variance = 0.5 * (high - low) ** 2 - 0.386 * (close - open_) ** 2
    free = random.standard_normal((_CANDIDATES, _STEPS)).cumsum(axis=1) * np.sqrt(variance / _STEPS)
    free -= free[:, :1].copy()
    paths = open_ + free + np.linspace(0, 1, _STEPS) * (close - open_ - free[:, -1:])
    path = paths[np.argmin(np.abs(paths.max(axis=1) - high) + np.abs(paths.min(axis=1) - low))]
    inner = path[1:-1]
    for sign, body, extreme in ((1, max(open_, close), high), (-1, min(open_, close), low)):
        beyond = sign * (inner - body)
        outside = beyond > 0
        if outside.any():
            inner[outside] = body + beyond[outside] / beyond.max() * (extreme - body)
        elif extreme != body:
            inner[beyond.argmax()] = extreme
    weights = random.standard_exponential(_STEPS).cumsum()
    return Walk(on_grid(path, minute.instrument), minute.volume[0] * (weights / weights[-1]))
