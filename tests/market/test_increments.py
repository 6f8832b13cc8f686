from decimal import Decimal as D

import numpy as np
import pytest

from app.engine.prices import Instrument
from app.market.increments import traded_instrument, usual_tick
from app.market.series import Series

# 150.00 to 153.99, in thousandths.
CENTS = np.arange(15_000, 15_400) * 10


@pytest.mark.parametrize(
    ("prices", "unit", "tick"),
    [
        (CENTS, "0.001", "0.01"),
        (CENTS * 100, "0.00001", "0.01"),
        (np.append(CENTS, 150_001), "0.001", "0.01"),
        (CENTS + 1, "0.001", "0.001"),
        # Round prices still get a tick that is fine beside them, and a tick of 0.005 is held by 0.001.
        (np.array([150, 151]), "1", "0.01"),
        (np.array([30_000, 30_001]), "0.005", "0.001"),
    ],
)
def test_the_usual_tick_does_not_depend_on_the_unit_or_on_a_stray_price(prices, unit, tick):
    assert usual_tick(prices, D(unit)) == D(tick)


@pytest.mark.parametrize(("first", "tick"), [(150_000, "0.001"), (150_001, "0.01")])
def test_a_stated_tick_stays_unless_only_a_stray_price_needs_it(first, tick):
    instrument = Instrument("bybit", "SOLUSDT", D("0.001"), D(1), D(1), D(5))
    ticks = np.append(first, CENTS[1:]).reshape(-1, 4)
    assert traded_instrument(Series(instrument, np.arange(100), ticks, np.ones(100))).tick == D(tick)
