"""Stops that move, bars that come late and ledgers that end early, held to a small record of prices."""

from decimal import Decimal as D

import numpy as np
import pytest

from app.engine.times import DAY_MS, MINUTE_MS
from app.verify.entries import LedgerEntry
from app.verify.exposures import Exposure, Exposures, SeenPrice, Stop
from app.verify.market_check import MarketCheck, MarketRecord


def at(minutes):
    return 20_000 * DAY_MS + round(minutes * MINUTE_MS)


def checked(trade, ranges, rates=(), until=60):
    """The price is 100 for an hour, but for `ranges`: a low and a high by minute."""
    lows, highs = np.array([ranges.get(minute, (100, 100)) for minute in range(60)], dtype=float).T
    found = MarketCheck(at(until), lambda edition: True)
    found.take(trade, MarketRecord(np.array([at(minute) for minute in range(60)]), lows, highs, rates))
    return found


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("away", "faults"), [(1.9, 0), (3, 1)])
def test_a_stop_that_is_moved_every_minute_is_held_to_its_loosest(sign, away, faults):
    stops = [Stop(at(minute + 0.5), 100 - sign * (1 + minute % 2)) for minute in range(20)]
    trade = Exposure("pos", "m", sign, stops, closed_ms=at(20.5))
    found = checked(trade, {10: sorted((100, 100 - sign * away))})
    assert (len(found.faults), found.checked["minutes"]) == (faults, 19)


def test_a_stop_that_a_late_bar_fired_is_not_missed_because_it_had_been_moved_since():
    trade = Exposure("pos", "m", 1, [Stop(at(1), 98), Stop(at(20), 99)], closed_ms=at(11) - 1)
    assert checked(trade, {10: (97, 100)}).faults == []


@pytest.mark.parametrize(("is_on_bars", "low", "faults"), [(True, 102.6, 1), (False, 102.6, 0), (False, 102.4, 1)])
def test_a_live_trail_need_not_have_seen_the_top_of_a_wick(is_on_bars, low, faults):
    """Two percent below 105 is 102.9."""
    entry = SeenPrice(2, at(1), 100, is_on_bars)
    trade = Exposure("pos", "m", 1, [Stop(at(1), 98, 0.02)], closed_ms=at(12.5), prices=[entry])
    assert len(checked(trade, {10: (100, 105), 11: (low, 104)}).faults) == faults


@pytest.mark.parametrize(("until", "faults", "warnings"), [(35, 0, 1), (40, 1, 0)])
def test_a_settlement_that_may_still_be_booked_is_a_warning(until, faults, warnings):
    trade = Exposure("pos", "m", 1, [Stop(at(1), 98)], "open/1", closed_ms=at(33))
    found = checked(trade, {}, [(at(30), D("0.0001"))], until)
    assert (len(found.faults), len(found.warnings)) == (faults, warnings)


@pytest.mark.parametrize(("price", "faults"), [("98", 0), ("96", 1)])
def test_a_late_bars_fill_is_held_to_the_time_before_the_fill_whose_stamp_it_bears(price, faults):
    exposures = Exposures()
    fills = [("entry", "2", 1, "100", "quote"), ("exit", "1", 20.5, "100", "quote"), ("exit", "1", 20.5, price, "bar")]
    for seq, (intent, qty, minute, seen, basis) in enumerate(fills, 2):
        fill = dict.fromkeys(("price", "bid", "ask"), seen) | dict.fromkeys(("fee", "fee_rate", "slippage"), "0")
        fill |= {"at_ms": at(minute), "liquidity": "taker", "basis": basis, "recovered": basis == "bar"}
        order = {"id": "ord", "market": "m", "side": "buy" if intent == "entry" else "sell", "type": "market"}
        order |= {"intent": intent, "status": "filled", "qty": qty, "placed_ms": at(minute), "stop": "98"}
        data = {"order": order | {"position_id": "pos", "fill": fill}}
        exposures.take(LedgerEntry(1, 1, seq, "2024-10-04T00:00:00.000Z", "order.filled", data, "", ""))
    # The agent's own close, with the outage's bars still owed, marked it so.
    exposures.trades["pos"].unwatched = True
    found = checked(exposures.trades["pos"], {10: (97, 100)})
    assert (len(found.faults), len(found.warnings)) == (faults, 1)
