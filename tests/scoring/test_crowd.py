import numpy as np
import pandas as pd
import pytest

from app.engine.times import HOUR_MS
from app.scoring.crowd import crowd, week_of_returns


def test_crowd_agrees_with_pandas():
    random = np.random.default_rng(5)
    weeks = random.normal(0, 0.01, (12, 168)) + np.outer([1] * 11 + [-1], random.normal(0, 0.01, 168))
    weeks[0] = 0
    weeks[1, :145] = weeks[2, :144] = weeks[3, 50:60] = np.nan
    movers = pd.DataFrame(weeks[1:].T, columns=range(1, 12))
    expected = [max(0, movers[agent].corr(movers.drop(columns=agent).mean(axis=1))) for agent in range(2, 12)]
    found = crowd(list(weeks))
    assert found[:2] == [None, None]
    assert found[2:] == pytest.approx(expected)
    assert found[-1] == 0


def test_an_agent_is_no_part_of_its_own_crowd():
    wild = np.random.default_rng(6).normal(0, 1e6, 168)
    assert crowd([]) == []
    assert crowd([wild, np.zeros(168)]) == [None, None]
    assert crowd([wild, np.full(168, 0.001)]) == [None, None]


def test_a_week_has_a_return_between_consecutive_hours_with_equity():
    marks = [(31, 50), (32, 100), (33, 110), (33.5, 999), (34, 99), (198, 10), (199, -5), (200, -5), (201, 7)]
    week = week_of_returns([(int(hour * HOUR_MS) + 40, equity) for hour, equity in marks], 200 * HOUR_MS + 500)
    assert week == pytest.approx([0.1, -0.1, *[np.nan] * 164, -1.5, np.nan], nan_ok=True)
