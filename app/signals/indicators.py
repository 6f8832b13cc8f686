"""Indicators over whole series. Value i uses only bars up to i, and is NaN where it does not exist."""

from typing import NamedTuple

import numpy as np

from app.signals.columns import Columns, Floats
from app.signals.rolling import covariance, lagged, ratio


class Macd(NamedTuple):
    line: Floats
    signal: Floats
    histogram: Floats


def _smoothed(values: Floats, period: int, *, wilder: bool) -> Floats:
    """Starts from the plain mean of the first `period` values that exist."""
    if period < 1:
        raise ValueError(f"A period is at least one bar, not {period}.")
    weight = 1 / period if wilder else 2 / (period + 1)
    result = np.full(len(values), np.nan)
    existing = np.flatnonzero(~np.isnan(values))
    if len(existing) < period:
        return result
    first = existing[period - 1]
    # As `mean` sums it, but for this one window alone.
    latest, total = float(values[first]), 0.0
    for value in values[first + 1 - period : first + 1].tolist():
        total += value - latest
    result[first] = level = latest + total / period
    result[first + 1 :] = [level := level + weight * (value - level) for value in values[first + 1 :].tolist()]
    return result


def ema(values: Floats, period: int) -> Floats:
    return _smoothed(values, period, wilder=False)


def rsi(close: Floats, period: int) -> Floats:
    change = close - lagged(close)
    gain = _smoothed(np.maximum(change, 0), period, wilder=True)
    loss = _smoothed(np.maximum(-change, 0), period, wilder=True)
    return 100 * ratio(gain, gain + loss)


def atr(bars: Columns, period: int) -> Floats:
    previous = lagged(bars.close)
    return _smoothed(np.maximum(bars.high, previous) - np.minimum(bars.low, previous), period, wilder=True)


def macd(close: Floats, fast: int, slow: int, signal: int) -> Macd:
    line = ema(close, fast) - ema(close, slow)
    smoothed = ema(line, signal)
    return Macd(line, smoothed, line - smoothed)


def change_pct(close: Floats, bars: int) -> Floats:
    return 100 * (ratio(close, lagged(close, bars)) - 1)


def half_life(close: Floats, window: int) -> Floats:
    """In bars, from the slope of each log close on the one before. NaN unless the slope is between 0 and 1."""
    level = np.log(close)
    before = lagged(level)
    slope = ratio(covariance(before, level, window), covariance(before, before, window))
    # A steady trend has a slope of 1 but for rounding, which must not pass for a very slow return to the mean.
    reverting = np.where((slope > 0) & (slope < 1 - 1e-9), slope, np.nan)
    bars: Floats = np.log(0.5) / np.log(reverting)
    return bars
