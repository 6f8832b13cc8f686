"""Random-entry twins, against figures worked by hand and against agents with and without an edge."""

import numpy as np
import pytest

from app.practice.twins import Template, twin_rs
from app.signals.columns import Columns
from tests.support.practice import BTC, simulated

# Open, high, low and close. A twin that holds all three bars can enter only at the first.
BARS = Columns(
    np.arange(3), *np.array([[100, 101, 99, 100.5], [100.5, 103, 100, 102], [96, 104, 95, 104.0]]).T, np.ones(3)
)
FUNDING = np.array([0.5, 0.5, 0.7])


@pytest.mark.parametrize(
    ("sign", "stop", "r"),
    [
        # It leaves at the last close, as a maker, and has paid 0.2 of funding.
        (1, 0.10, (104 - 100 - 0.2 - 0.1 - 0.0208) / (10 + 0.1 + 0.09)),
        # The third bar opens beyond its stop at 98.
        (1, 0.02, (96 - 100 - 0.2 - 0.1 - 0.096) / (2 + 0.1 + 0.098)),
        # A clean stop-out, before the funding.
        (-1, 0.02, -1),
    ],
)
def test_a_twins_r(sign, stop, r):
    trade = Template(sign, stop, 3, entry_cost=0.001, exit_cost=0.0002, stop_cost=0.001)
    assert twin_rs(BARS, FUNDING, trade, np.random.RandomState(1)) == pytest.approx(r)


def test_random_entries_fall_anywhere_among_their_twins_and_foresight_above_them():
    bars, random, held = simulated().columns(BTC), np.random.RandomState(1), 60
    long = Template(1, 0.5, held, 0, 0, 0)
    twins = sum(twin_rs(bars, np.zeros(len(bars)), long, random) for _ in range(20))
    rs = (bars.close[held - 1 :] / bars.open[: 1 - held] - 1) / 0.5
    shares = np.array([(twins < random.choice(rs, 20).sum()).mean() for _ in range(400)])
    assert np.histogram(shares, [0, 0.25, 0.5, 0.75, 1])[0] == pytest.approx([100] * 4, abs=35)
    assert (twins < random.choice(rs[rs > 0], 20).sum()).mean() > 0.99
