"""Snapshots at the size of the open league: 40 markets on each venue."""

from contextlib import closing
from decimal import Decimal
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from app.contract.inputs import read_input
from app.contract.snapshot import GetSnapshot
from app.engine.codec import encode
from app.engine.prices import Bar
from app.engine.rulebook import Dates
from app.engine.times import DAY_MS, HOUR_MS, INTERVALS_MS, MINUTE_MS, to_datetime
from app.market.packed_bars import merged
from app.market.simulated import Simulation
from app.market.snapshot import SnapshotBuilder
from app.operations.snapshots import view_snapshot
from app.rulebooks import load_rulebook
from app.runtime.league import League
from app.settings import Settings
from app.snapshots.bar_fetcher import BarFetcher
from app.snapshots.job import _build
from app.store.identity import LIVE_PRICES, Prices
from app.store.opening import open_store
from app.store.queries.snapshots import StoredSnapshot, packed_bars, save_snapshot, snapshot_of_cycle, snapshot_rows
from app.venues.spy import SpyBars

pytestmark = pytest.mark.anyio

AT_MS = 30 * DAY_MS
MARKETS = [f"{venue}:1000COIN{number}USDT" for venue in ("bybit", "hyperliquid") for number in range(10, 50)]


def bar(start_ms, interval_ms, *prices):
    return Bar("any:ANY", start_ms, start_ms + interval_ms - 1, *map(Decimal, prices or (1, 1, 1, 1, 1)))


@pytest.fixture
def database(tmp_path):
    with closing(open_store(Settings(), tmp_path)) as database:
        yield database


def store(database, cycle_ms, markets, bars, keep=None, trouble=None):
    builder = SnapshotBuilder(cycle_ms)
    packed = {market: builder.add(market, bars, trouble and f"{market} {trouble}"[:160]) for market in markets}
    with database.writing() as session:
        save_snapshot(
            session, snapshot_rows(StoredSnapshot(cycle_ms, builder.finish("simulated prices")), packed), keep
        )


async def test_the_default_over_mcp_is_under_20000_characters(database):
    columns = Simulation(seed=1, origin_ms=0).between(AT_MS - 5 * DAY_MS, AT_MS).columns("bybit:BTCUSDT", HOUR_MS)
    rows = zip(columns.open, columns.high, columns.low, columns.close, columns.volume, strict=True)
    prices = [[f"{value / 1e7:.6g}" for value in row[:4]] + [f"{row[4] * 1e6:.1f}"] for row in rows]
    bars = {
        name: [bar(AT_MS - (len(prices) - n) * step, step, *row) for n, row in enumerate(prices)]
        for name, step in (("1m", MINUTE_MS), ("1h", HOUR_MS))
    }
    store(database, AT_MS, MARKETS, bars, trouble="failed for a long reason. " * 9)
    clock, venues = SimpleNamespace(now_ms=lambda: AT_MS), ("bybit", "hyperliquid")
    league = League(Settings(), b"", load_rulebook(), LIVE_PRICES, clock, database, venues, None, None, None)
    for count in (0, 1, 4, 10):
        given = read_input(GetSnapshot, [("symbols", MARKETS[-count:] if count else None)])
        view = await view_snapshot(league, given, small=True)
        assert (len(view.scorecards), len(view.details)) == (count or 80, count)
        assert all(card.ensemble is not None for card in view.scorecards)
        assert len(encode(view)) < 20_000


def test_a_cycles_first_snapshot_stands_and_only_the_latest_are_kept(database):
    for cycle_ms, market in ((1, "a:A"), (2, "a:A"), (3, "a:A"), (3, "a:B")):
        store(database, cycle_ms, [market], {}, keep=2)
    with database.reading() as session:
        assert [packed_bars(session, cycle_ms, "a:A") is not None for cycle_ms in (1, 2, 3)] == [False, True, True]
        assert snapshot_of_cycle(session, 1) is None
        assert snapshot_of_cycle(session, 3).snapshot.scorecards[0].symbol == "A"


def test_longer_bars_are_made_only_of_whole_spans():
    minutes = [bar(n * MINUTE_MS, MINUTE_MS, 10 + n, 20 + n, 5 + n, 11 + n, 2) for n in range(2, 8)]
    assert merged(minutes, 3 * MINUTE_MS) == [bar(3 * MINUTE_MS, 3 * MINUTE_MS, 13, 25, 8, 16, 6)]


@pytest.mark.parametrize(
    ("settings", "kind", "is_fetched"),
    [
        ({}, "live", True),
        ({"bybit_ws": "ws://127.0.0.1:1"}, "live", False),
        ({"bybit_ws": "ws://127.0.0.1:1", "yahoo_rest": "http://127.0.0.1:2"}, "live", True),
        ({}, "simulated", False),
        ({"yahoo_rest": "http://127.0.0.1:2"}, "recorded", False),
    ],
)
def test_where_spy_is_fetched(settings, kind, is_fetched):
    assert SpyBars(Settings(**settings), None, "any", is_live=kind == "live").is_fetched == is_fetched


@pytest.mark.parametrize(("dates", "kept"), [(Dates(), 20), (Dates(start=to_datetime(AT_MS)), 22)])
async def test_a_league_with_only_a_start_keeps_every_snapshot_for_its_archive(database, dates, kept):
    async def fetch(market, interval, limit):
        return [bar(AT_MS - INTERVALS_MS[interval], INTERVALS_MS[interval])]

    rules, prices = replace(load_rulebook(), dates=dates), Prices("simulated", "simulated prices")
    board = SimpleNamespace(instruments=lambda: {"bybit:BTCUSDT": None})
    league = League(Settings(), b"", rules, prices, None, database, ("bybit",), None, board, None)
    fetcher, cycles_ms = BarFetcher(fetch), [AT_MS + n * rules.cycle_ms for n in range(22)]
    for cycle_ms in cycles_ms:
        spy = SpyBars(league.settings, None, prices.label, is_live=False)
        assert await _build(league, fetcher, spy, cycle_ms, cycle_ms)
    with database.reading() as session:
        assert sum(snapshot_of_cycle(session, cycle_ms) is not None for cycle_ms in cycles_ms) == kept
