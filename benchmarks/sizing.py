"""What a league's activity adds to its store, beside the same rows stored as the first release stored them.

    python -m benchmarks.sizing [--postgres]

Each figure is the growth of the whole database, indexes and unused room included, over the number of things added.
Prices are simulated.
"""

import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from decimal import Decimal
from itertools import cycle, islice
from pathlib import Path
from unittest import mock

import msgspec
from sqlmodel import delete

from app.contract.snapshot import MINUTE_BARS
from app.engine.codec import encode
from app.engine.prices import Instrument
from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS
from app.market.packed_bars import pack_bars
from app.market.simulated import COINS, Coin, Simulation
from app.market.snapshot import SIGNAL_BARS, SnapshotBuilder
from app.store.backup import back_up
from app.store.db.database import Database
from app.store.db.size import store_bytes
from app.store.queries.marks import write_equities
from app.store.queries.reviews import ReviewStep
from app.store.queries.snapshot_bars import bars_row, latest_bases
from app.store.tables.reviews import ReviewRow
from app.store.tables.trading import HoldingRow
from benchmarks.population import BIDS, BTC, Population, empty_league, wants_postgres

AGENTS, TRADES_EACH = 100, 40
CYCLE_MS, CYCLES = 3 * MINUTE_MS, 120
MARKETS, MARKETS_STORED = 80, 10
_FIRST_CYCLE_MS = 20_400 * DAY_MS


@contextmanager
def as_first_released() -> Iterator[None]:
    """Plain JSON, and each receipt whole."""
    with (
        mock.patch("app.store.db.bulk.abbreviate", str),
        mock.patch("app.store.commit.receipt_text", lambda receipt, *_: msgspec.json.encode(receipt).decode()),
    ):
        yield


def growth(database: Database, work: Callable[[], object]) -> int:
    with database.reading() as session:
        before = store_bytes(session)
    work()
    if not database.is_sqlite:
        # These rows come and go, and autovacuum has their old room used again.
        with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql("VACUUM FULL accounts, markets, reviews, holdings")
    with database.reading() as session:
        return store_bytes(session) - before


def bytes_a_trade(database: Database, population: Population, trades_each: int, *, released: bool) -> float:
    """An entry and a close, each with a reason and a `client_order_id`, and what its review keeps of it."""

    def trade() -> None:
        for market in islice(cycle(BIDS), trades_each):
            population.go_round(market)
            # As the league does after three days.
            with database.writing() as session:
                session.exec(delete(HoldingRow))
        # The first release had no reviews.
        for agent in () if released else population.agents:
            with database.writing() as session:
                ReviewStep(session, agent, lambda *_: None, 0).save(session)
                # Its totals are one row, however much it trades.
                session.exec(delete(ReviewRow))

    with as_first_released() if released else nullcontext():
        return growth(database, trade) / (len(population.agents) * trades_each)


def bytes_a_funding_payment(database: Database, population: Population) -> float:
    population.enter(BTC)
    grown = growth(database, lambda: [population.pay_funding(BTC) for _ in range(TRADES_EACH)])
    return grown / (len(population.agents) * TRADES_EACH)


def bytes_a_mark(database: Database) -> float:
    def mark_a_day() -> None:
        for at_ms in range(_FIRST_CYCLE_MS, _FIRST_CYCLE_MS + DAY_MS, CYCLE_MS):
            with database.writing() as session:
                write_equities(session, at_ms, dict.fromkeys(range(1, AGENTS + 1), Decimal("2012.34567891")))

    return growth(database, mark_a_day) / (AGENTS * DAY_MS // CYCLE_MS)


def simulated_bars(markets: int, cycles: int) -> dict[str, dict[str, list]]:
    """For each market, enough bars for that many cycles."""
    coins = []
    for number in range(markets):
        like = COINS[number % len(COINS)]
        instrument: Instrument = msgspec.structs.replace(like.instruments[0], symbol=f"SIM{number}USDT")
        coins.append(Coin((instrument,), like.price, like.daily_volatility, like.daily_volume))
    start_ms, end_ms = _FIRST_CYCLE_MS - SIGNAL_BARS * HOUR_MS, _FIRST_CYCLE_MS + cycles * CYCLE_MS
    history = Simulation(1, start_ms, coins, steps_a_minute=1).between(start_ms, end_ms)
    recent = history.between(_FIRST_CYCLE_MS - MINUTE_BARS * MINUTE_MS, end_ms)
    return {market: {"1m": recent.bars(market), "1h": history.bars(market, HOUR_MS)} for market in history.series}


def packed_at(bars: dict[str, list], at_ms: int) -> bytes:
    return pack_bars({name: [bar for bar in each if bar.last_ms < at_ms][-SIGNAL_BARS:] for name, each in bars.items()})


def store_bars(database: Database, bars: dict[str, dict[str, list]], cycles: int, *, whole: bool) -> None:
    for at_ms in range(_FIRST_CYCLE_MS, _FIRST_CYCLE_MS + cycles * CYCLE_MS, CYCLE_MS):
        with database.writing() as session:
            bases = {} if whole else latest_bases(session, at_ms, CYCLE_MS)
            session.add_all(bars_row(at_ms, key, packed_at(each, at_ms), bases.get(key)) for key, each in bars.items())


def snapshots_a_day(database: Database, bars: dict[str, dict[str, list]], *, whole: bool) -> float:
    """The bars of ten markets are stored and scaled up. The signals are those of all, as compressed once."""
    builder = SnapshotBuilder(_FIRST_CYCLE_MS)
    for market, each in bars.items():
        builder.add(market, each)
    signals = len(zlib.compress(encode(builder.finish("simulated prices"))))
    some = dict(list(bars.items())[:MARKETS_STORED])
    grown = growth(database, lambda: store_bars(database, some, CYCLES, whole=whole))
    return (signals + grown / CYCLES * len(bars) / MARKETS_STORED) * (DAY_MS // CYCLE_MS)


def measure(bars: dict[str, dict[str, list]], *, postgres: bool, released: bool) -> dict[str, float]:
    with ExitStack() as stack:
        _, database = stack.enter_context(empty_league({}, postgres=postgres))
        population = Population(database, AGENTS, BIDS)
        figures = {"a trade": bytes_a_trade(database, population, TRADES_EACH, released=released)}
        stack.enter_context(as_first_released() if released else nullcontext())
        file = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "backup"
        back_up(database, b"secret", 0, file)
        return figures | {
            "a trade, in a backup": file.stat().st_size / (AGENTS * TRADES_EACH),
            "a funding payment": bytes_a_funding_payment(database, population),
            "an equity mark": bytes_a_mark(database),
            f"a day of a contest's snapshots, {MARKETS} markets": snapshots_a_day(database, bars, whole=released),
        }


def main() -> None:
    postgres, bars = wants_postgres(__doc__), simulated_bars(MARKETS, CYCLES)
    then, now = (measure(bars, postgres=postgres, released=released) for released in (True, False))
    for name in now:
        print(f"{name}: {now[name]:,.0f} bytes, against {then[name]:,.0f}: {now[name] / then[name]:.2f} times")


if __name__ == "__main__":
    main()
