"""The stored price history gives back exactly what it was given."""

from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from app.engine.prices import Bar, Instrument
from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS, from_rfc3339
from app.market.joining import series_of
from app.market.packed_days import pack_day, unpack_day
from app.market.series import Series
from app.market.simulated import Simulation
from app.store.queries.price_history import history_coverage, load_history, save_history, save_series

START_MS = from_rfc3339("2025-06-02T00:00:00Z")
BTC = Instrument("bybit", "BTCUSDT", Decimal("0.5"), Decimal("0.001"), Decimal("0.001"), Decimal(5))


def flat(start_ms, *prices, instrument=BTC):
    starts = range(start_ms, start_ms + len(prices) * MINUTE_MS, MINUTE_MS)
    bars = [
        Bar(BTC.market, at_ms, at_ms + MINUTE_MS - 1, *[Decimal(price)] * 4, Decimal(1))
        for at_ms, price in zip(starts, prices, strict=True)
    ]
    return series_of(instrument, bars)


def closes(session, start_ms=START_MS, end_ms=START_MS + 9 * DAY_MS):
    return [float(bar.close) for bar in load_history(session, [BTC.market], start_ms, end_ms).bars(BTC.market)]


@settings(max_examples=40, deadline=None)
@given(
    st.dictionaries(
        st.integers(0, 1439),
        st.tuples(st.lists(st.integers(1, 10**15), min_size=4, max_size=4), st.floats(0, 1e24)),
        min_size=1,
    )
)
def test_any_day_is_unpacked_as_it_was_packed(by_minute):
    minutes = sorted(by_minute)
    ticks = np.array([by_minute[minute][0] for minute in minutes])
    volume = np.array([by_minute[minute][1] for minute in minutes])
    day = Series(BTC, START_MS + np.array(minutes) * MINUTE_MS, ticks, volume)
    back = unpack_day(BTC, pack_day(day))
    assert (back.start_ms.tolist(), back.ticks.tolist()) == (day.start_ms.tolist(), ticks.tolist())
    assert back.volume.tolist() == volume.tolist()


def test_a_span_of_some_markets_is_loaded_as_it_was_saved(database):
    saved = Simulation(3, START_MS).between(START_MS + HOUR_MS, START_MS + 3 * DAY_MS)
    span = START_MS + 8 * HOUR_MS, START_MS + 2 * DAY_MS + 8 * HOUR_MS
    with database.writing() as session:
        save_history(session, saved)
    with database.reading() as session:
        loaded = load_history(session, ["hyperliquid:ETH", "bybit:NONE", "bybit:DOGEUSDT"], *span)
    assert (loaded.label, list(loaded.series)) == ("simulated prices", ["hyperliquid:ETH", "bybit:DOGEUSDT"])
    for market, series in loaded.series.items():
        expected = saved.series_between(market, *span)
        assert (series.instrument, series.settlements) == (expected.instrument, expected.settlements)
        assert series.bars() == expected.bars()
        assert len(pack_day(series.between(START_MS + DAY_MS, START_MS + 2 * DAY_MS))) < 12 * 1440
    assert [len(series.settlements) for series in loaded.series.values()] == [48, 6]


def test_prices_stay_exact_when_the_tick_changes(database):
    with database.writing() as session:
        save_series(session, flat(START_MS, "100.5", "100.25"), "recorded")
        save_series(session, flat(START_MS + DAY_MS, "100.1", instrument=replace(BTC, tick=Decimal("0.1"))), "recorded")
        assert closes(session) == [100.5, 100.25, 100.1]


def test_prices_that_cannot_share_a_tick_are_refused(database):
    tiny = replace(BTC, tick=Decimal("1e-20"))
    with database.writing() as session:
        save_series(session, flat(START_MS, "100"), "recorded")
        with pytest.raises(OverflowError, match="too far apart"):
            save_series(session, flat(START_MS + MINUTE_MS, "1e-12", instrument=tiny), "recorded")


def test_later_bars_replace_earlier_ones_unless_those_were_imported(database):
    with database.writing() as session:
        save_series(session, flat(START_MS, 1, 1, 1), "venue's")
        save_series(session, flat(START_MS + 2 * MINUTE_MS, 2), "venue's")
        assert closes(session) == [1, 1, 2]
        save_series(session, flat(START_MS, 3), "mine", imported=True)
        save_series(session, flat(START_MS, 4, 4, 4, 4), "venue's")
        assert closes(session) == [3, 1, 2, 4]
        assert [run.label for run in history_coverage(session)] == ["mine"]


def test_coverage_is_cut_where_a_day_is_missing_or_the_label_changes(database):
    with database.writing() as session:
        for day, label in ((0, "a"), (1, "a"), (3, "a"), (4, "b")):
            save_series(session, flat(START_MS + day * DAY_MS, 1, 2), label, imported=day == 0)
        runs = [(run.first_ms, run.end_ms, run.bars, run.imported_bars) for run in history_coverage(session)]
    assert runs == [
        (START_MS, START_MS + DAY_MS + 2 * MINUTE_MS, 4, 2),
        (START_MS + 3 * DAY_MS, START_MS + 3 * DAY_MS + 2 * MINUTE_MS, 2, 0),
        (START_MS + 4 * DAY_MS, START_MS + 4 * DAY_MS + 2 * MINUTE_MS, 2, 0),
    ]
