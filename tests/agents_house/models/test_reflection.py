from decimal import Decimal

import pytest

from agents_house.backtest.run import history_of
from agents_house.models.reflection import compare
from agents_house.strategies.reference import tuned
from app.contract.markets import CandleList, CandleView
from app.engine.prices import Instrument
from app.engine.times import HOUR_MS, rfc3339
from app.rulebooks import load_rulebook

BITCOIN = Instrument("bybit", "BTCUSDT", Decimal("0.1"), Decimal("0.001"), Decimal("0.001"), Decimal(5))
SMALL, LARGE = tuned("breakout", {"risk_pct": 0.1}), tuned("breakout", {"risk_pct": 0.5})


def steady_rise(hours, start_ms=0):
    """Every long wins, so the more a breakout risks the more it makes."""
    candles = [
        CandleView(rfc3339(start_ms + hour * HOUR_MS), *map(Decimal, (low, low + 100, low, low + 100, 10)))
        for hour, low in enumerate(range(10_000, 10_000 + 100 * hours, 100))
    ]
    return history_of("a made-up rise", [(BITCOIN, CandleList("bybit", "BTCUSDT", "1h", candles, "made-up prices"))])


@pytest.mark.parametrize(
    ("current", "proposed", "adopted"), [(None, SMALL, True), (SMALL, LARGE, True), (LARGE, SMALL, False)]
)
def test_only_a_better_strategy_is_adopted(current, proposed, adopted):
    assert compare(current, proposed, steady_rise(200), load_rulebook()).adopted is adopted


def test_bars_that_begin_on_the_half_hour_as_a_stocks_do_are_traded_too():
    assert compare(None, SMALL, steady_rise(200, HOUR_MS // 2), load_rulebook()).adopted


@pytest.mark.parametrize("history", [steady_rise(90), history_of("nothing", [])])
def test_too_few_bars_prove_nothing(history):
    verdict = compare(None, SMALL, history, load_rulebook())
    assert (verdict.adopted, "needs 100 hours" in verdict.why) == (False, True)
