"""Statistics over a trailing window. Value i uses only values up to i, and is NaN until the window is full.

Each window is summed afresh, in one order, so a value is the same to the bit however many others follow it.
"""

import math

import numpy as np

from app.signals.columns import Floats


def known(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def lagged(values: Floats, bars: int = 1) -> Floats:
    return np.concatenate([np.full(bars, np.nan), values])[: len(values)]


def ratio(top: Floats, bottom: Floats) -> Floats:
    """NaN where the divisor is zero."""
    quotient: Floats = np.divide(top, bottom, out=np.full(len(top), np.nan), where=bottom != 0)
    return quotient


def _trailing(values: Floats, window: int) -> list[Floats]:
    if window < 1:
        raise ValueError(f"A window holds at least one bar, not {window}.")
    padded = np.concatenate([np.full(window - 1, np.nan), values])
    return [padded[offset : offset + len(values)] for offset in range(window)]


def mean(values: Floats, window: int) -> Floats:
    # Summing differences from the latest value gives a flat window an exact mean, and so exactly zero variance.
    total = np.zeros(len(values))
    for earlier in _trailing(values, window):
        total += earlier - values
    return values + total / window


def covariance(first: Floats, second: Floats, window: int) -> Floats:
    """The population covariance: the divisor is the window."""
    first_mean, second_mean = mean(first, window), mean(second, window)
    total = np.zeros(len(first))
    for one, other in zip(_trailing(first, window), _trailing(second, window), strict=True):
        total += (one - first_mean) * (other - second_mean)
    return total / window


def deviation(values: Floats, window: int) -> Floats:
    return np.sqrt(covariance(values, values, window))


def z_score(values: Floats, window: int) -> Floats:
    return ratio(values - mean(values, window), deviation(values, window))


def correlation(first: Floats, second: Floats, window: int) -> Floats:
    spread = deviation(first, window) * deviation(second, window)
    return np.clip(ratio(covariance(first, second, window), spread), -1, 1)
