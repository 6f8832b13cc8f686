"""Statistics over a trailing window. Value i uses only values up to i, and is NaN until the window is full.

Each window is summed afresh, in one order, so a value is the same to the bit however many others follow it.
"""

import math
from collections.abc import Callable

import numpy as np

from app.signals.columns import Floats

_COLUMNS_AT_A_TIME = 1024


def known(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def lagged(values: Floats, bars: int = 1) -> Floats:
    return np.concatenate([np.full(bars, np.nan), values])[: len(values)]


def ratio(top: Floats, bottom: Floats) -> Floats:
    """NaN where the divisor is zero."""
    quotient: Floats = np.divide(top, bottom, out=np.full(len(top), np.nan), where=bottom != 0)
    return quotient


def _trailing(values: Floats, window: int) -> Floats:
    """A view whose column i is the window that ends at value i, oldest first."""
    if window < 1:
        raise ValueError(f"A window holds at least one bar, not {window}.")
    padded = np.concatenate([np.full(window - 1, np.nan), values])
    return np.ndarray((window, len(values)), np.float64, padded, strides=padded.strides * 2)


def _sums(count: int, terms: Callable[[slice], Floats]) -> Floats:
    """The sum of each column. NumPy adds row after row, unless there is only one column or they lie the other way."""
    parts = count // _COLUMNS_AT_A_TIME + 1
    columns = (slice(count * part // parts, count * (part + 1) // parts) for part in range(parts))
    return np.concatenate([np.add.reduce(np.ascontiguousarray(terms(some))) for some in columns])


def mean(values: Floats, window: int) -> Floats:
    # Summing differences from the latest value gives a flat window an exact mean, and so exactly zero variance.
    earlier = _trailing(values, window)
    return values + _sums(len(values), lambda some: earlier[:, some] - values[some]) / window


def covariance(first: Floats, second: Floats, window: int) -> Floats:
    """The population covariance: the divisor is the window."""
    one, other = _trailing(first, window), _trailing(second, window)
    one_mean = mean(first, window)
    other_mean = one_mean if second is first else mean(second, window)

    def products(some: slice) -> Floats:
        return (one[:, some] - one_mean[some]) * (other[:, some] - other_mean[some])

    return _sums(len(first), products) / window


def deviation(values: Floats, window: int) -> Floats:
    return np.sqrt(covariance(values, values, window))


def z_score(values: Floats, window: int) -> Floats:
    return ratio(values - mean(values, window), deviation(values, window))


def correlation(first: Floats, second: Floats, window: int) -> Floats:
    spread = deviation(first, window) * deviation(second, window)
    return np.clip(ratio(covariance(first, second, window), spread), -1, 1)
