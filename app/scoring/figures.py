"""The supporting figures. None is annualised, and each is a finite number or None."""

import math
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from app.engine.money import ZERO

# Returns closer together than this differ by float rounding alone, and have no variance.
ROUNDING_NOISE = 1e-14


class Figures(Struct, frozen=True):
    """What an agent's equity marks show."""

    sharpe: float | None = None
    sortino: float | None = None
    # Never negative, and above 100 if equity went below zero.
    max_drawdown_pct: float | None = None
    calmar: float | None = None


def buy_and_hold(prices: Sequence[tuple[Decimal | None, Decimal | None]]) -> float | None:
    """The return in % of equal parts never rebalanced, from each part's (price at joining, price now)."""
    growths = [now / then for then, now in prices if then and now is not None]
    if not growths or len(growths) < len(prices):
        return None
    return _finite(float((sum(growths, ZERO) / len(growths) - 1) * 100))


def mark_returns(equity: NDArray[np.float64]) -> NDArray[np.float64]:
    """The return from each mark to the next. NaN where a mark is missing or there was no equity to earn it on."""
    with np.errstate(all="ignore"):
        returns = np.diff(equity) / equity[:-1]
    return np.where((equity[:-1] > 0) & np.isfinite(returns), returns, np.nan)


def supporting_figures(capital: Decimal, marks: Sequence[Decimal] | Sequence[float] | NDArray[np.float64]) -> Figures:
    """`marks` is the equity at each mark after the start, oldest first. The first return runs from `capital`."""
    equity = np.concatenate(([float(capital)], np.asarray(marks, dtype=np.float64)))
    returns = mark_returns(equity)
    returns = returns[~np.isnan(returns)]
    # A division by zero gives NaN or infinity here, and becomes None at the end.
    with np.errstate(all="ignore"):
        return_pct = (equity[-1] - equity[0]) / equity[0] * 100
        peaks = np.maximum.accumulate(equity)
        drawdown_pct = ((peaks - equity) / peaks).max() * 100
        return Figures(
            sharpe=_sharpe(returns),
            sortino=_sortino(returns),
            max_drawdown_pct=_finite(drawdown_pct),
            calmar=_finite(return_pct / drawdown_pct),
        )


def _sharpe(returns: NDArray[np.float64]) -> float | None:
    if len(returns) < 2 or np.ptp(returns) <= ROUNDING_NOISE:
        return None
    return _finite(returns.mean() / returns.std(ddof=1) * math.sqrt(len(returns)))


def _sortino(returns: NDArray[np.float64]) -> float | None:
    if not (returns < 0).any():
        return None
    downside = np.sqrt(np.mean(np.minimum(returns, 0) ** 2))
    return _finite(returns.mean() / downside * math.sqrt(len(returns)))


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
