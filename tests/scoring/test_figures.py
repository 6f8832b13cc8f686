import math
import statistics
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import asdict

from app.rulebooks import load_rulebook
from app.scoring.figures import buy_and_hold, supporting_figures
from app.scoring.returns import Returns, returns_of

CAPITAL = Decimal(2000)


def test_figures_agree_with_pandas():
    marks = 2000 * np.cumprod(1 + np.random.default_rng(4).normal(0.0002, 0.01, 500))
    equity = pd.Series([2000, *marks])
    returns = equity.pct_change().dropna()
    gain = marks[-1] / 20 - 100
    drawdown = -100 * (equity / equity.cummax() - 1).min()
    assert asdict(supporting_figures(CAPITAL, marks)) == pytest.approx(
        {
            "sharpe": statistics.mean(returns) / statistics.stdev(returns) * math.sqrt(500),
            "sortino": returns.mean() / math.sqrt((returns[returns < 0] ** 2).sum() / 500) * math.sqrt(500),
            "max_drawdown_pct": drawdown,
            "calmar": gain / drawdown,
        }
    )


@pytest.mark.parametrize("marks", [[], [2100], [2000] * 5, [2200, 2420, 2662, 2928.2]])
def test_no_divisor_gives_no_figure(marks):
    figures = supporting_figures(CAPITAL, marks)
    assert (figures.sharpe, figures.sortino, figures.calmar) == (None,) * 3
    assert figures.max_drawdown_pct == 0


def test_returns_end_where_equity_does():
    figures = supporting_figures(CAPITAL, [Decimal(1000), Decimal(-500), Decimal(-600), Decimal(-600)])
    assert (figures.max_drawdown_pct, figures.calmar) == (130, -1)
    assert figures.sharpe == pytest.approx(-2)


@settings(deadline=None, derandomize=True, database=None)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=6))
def test_every_figure_is_finite_or_none(marks):
    figures = supporting_figures(CAPITAL, marks)
    assert all(value is None or math.isfinite(value) for value in asdict(figures).values())


def test_buy_and_hold():
    bitcoin = (Decimal(100_000), Decimal(120_000))
    assert buy_and_hold([bitcoin, (Decimal(4000), Decimal(3600))]) == 5
    assert buy_and_hold([bitcoin, (None, Decimal(3600))]) is None
    assert buy_and_hold([]) is None


@pytest.mark.parametrize(("held_pct", "expected"), [(3, (10, 3, 7, 6.5)), (None, (10, None, None, None))])
def test_returns_are_set_against_buy_and_hold_and_the_models_cost(held_pct, expected):
    assert returns_of(Decimal(2200), held_pct, Decimal(10), load_rulebook()) == Returns(*expected)
