import csv
import gzip
from datetime import datetime
from decimal import Decimal

import msgspec
import pytest
from msgspec.json import encode
from msgspec.structs import replace

from app.contract.snapshot import MarketState, Snapshot
from app.engine.prices import Bar
from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS, to_ms
from app.market.simulated import Simulation
from tests.support.snapshots import build_snapshot

START_MS = to_ms(datetime.fromisoformat("2025-01-01T00:00Z"))
AT_MS = START_MS + 22 * DAY_MS + 9 * MINUTE_MS
BTC = "bybit:BTCUSDT"


@pytest.fixture(scope="module")
def markets():
    history = Simulation(4, START_MS).between(START_MS, AT_MS + DAY_MS)
    recent = history.between(AT_MS - 10 * HOUR_MS, AT_MS + 2 * HOUR_MS)
    return {market: {"1m": recent.bars(market), "1h": history.bars(market, HOUR_MS)} for market in history.series}


def build(markets, at_ms=AT_MS, **options):
    return build_snapshot(at_ms, markets, prices="simulated prices", **options)


def edited(markets, edit):
    return {market: {name: edit(bars) for name, bars in held.items()} for market, held in markets.items()}


def test_a_snapshot_holds_the_latest_closed_bars(markets):
    snapshot = build(markets)
    card, detail = snapshot.scorecards[0], snapshot.details[0]
    assert (card.symbol, card.price) == ("BTCUSDT", markets[BTC]["1m"][599].close)
    assert (card.price_at, card.signals_at) == ("2025-01-23T00:09:00.000Z", "2025-01-23T00:00:00.000Z")
    assert (len(detail.minute_bars), detail.minute_bars[-1].time) == (500, "2025-01-23T00:08:00.000Z")
    assert (len(detail.hourly_bars), detail.hourly_bars[-1].time) == (100, "2025-01-22T23:00:00.000Z")
    changes = [held["1h"][527].close / held["1h"][507].close * 100 - 100 for held in markets.values()]
    ranked = [each.change_pct for each in snapshot.cross_market.relative_strength]
    assert ranked == pytest.approx(sorted(map(float, changes), reverse=True))
    assert snapshot.cross_market.venue == "bybit"
    assert snapshot.market_state == MarketState(reason="There is no source of SPY prices.")
    assert msgspec.json.decode(encode(snapshot), type=Snapshot) == snapshot


@pytest.mark.parametrize("at_ms", [AT_MS, AT_MS + 51 * MINUTE_MS - 1, AT_MS + 51 * MINUTE_MS])
def test_changing_every_later_bar_changes_nothing(markets, at_ms):
    def spoil(bars, since_ms=at_ms):
        return [
            replace(bar, close=bar.close * 2, volume=Decimal(1)) if bar.last_ms >= since_ms else bar for bar in bars
        ]

    spy = markets[BTC]["1h"]
    original = build(markets, at_ms, spy=spy)
    assert original.market_state.state
    assert encode(build(edited(markets, spoil), at_ms, spy=spoil(spy))) == encode(original)
    assert build(edited(markets, lambda bars: spoil(bars, at_ms - MINUTE_MS)), at_ms, spy=spy).id != original.id


def test_order_spelling_older_bars_and_unfinished_bars_do_not_change_the_bytes(markets):
    def respell(bars):
        unfinished = [replace(bar, last_ms=bar.start_ms + 5, close=Decimal(1)) for bar in bars]
        return [replace(bar, close=bar.close * Decimal("1.00")) for bar in bars[:9:-1]] + unfinished

    assert encode(build(edited(dict(reversed(markets.items())), respell))) == encode(build(markets))


def test_a_venue_without_bars_leaves_the_rest(markets):
    snapshot = build({**markets, BTC: {}}, interval="1m")
    assert (snapshot.scorecards[0].price, snapshot.scorecards[0].signals.rsi) == (None, None)
    assert snapshot.scorecards[1].signals_at == snapshot.at
    assert (snapshot.cross_market.venue, len(snapshot.cross_market.relative_strength)) == ("hyperliquid", 5)


@pytest.mark.parametrize(
    ("at", "closed_at", "reason"),
    [
        ("2020-03-23T19:59Z", "2020-03-20T20:00", None),
        ("2020-03-23T20:00Z", "2020-03-23T20:00", None),
        ("2020-11-24T18:30Z", "2020-11-23T21:00", None),
        ("2020-11-28T12:00Z", "2020-11-27T18:00", None),
        ("2020-01-03T15:00Z", "2020-01-02T21:00", "needs 200 hourly bars of SPY, and there are 8"),
        ("2021-05-01T00:00Z", None, "too old"),
    ],
)
def test_spys_last_daily_close(shared, at, closed_at, reason):
    with gzip.open(shared / "market/spy_2020_2021/SPY_1h.csv.gz", "rt") as file:
        rows = list(csv.reader(file))[1:]
    spy = [Bar("SPY", int(time), int(time) + HOUR_MS - 1, *map(Decimal, values)) for time, *values in rows]
    state = build({}, to_ms(datetime.fromisoformat(at)), spy=spy).market_state
    closes = {bar.last_ms + 1: bar.close for bar in spy}
    assert state.spy_close == (closed_at and closes[to_ms(datetime.fromisoformat(f"{closed_at}Z"))])
    assert (state.state is None, state.reason is None) == (bool(reason), not reason)
    assert not reason or reason in state.reason
