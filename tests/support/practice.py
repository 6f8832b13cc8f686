"""Price history for a test's league, and an agent inside one of its practice runs."""

from functools import cache

import numpy as np
from msgspec.structs import replace

from app.engine.times import DAY_MS, from_rfc3339
from app.market.history import History
from app.market.simulated import Simulation
from app.store.queries.price_history import save_history
from app.venues.registry import spec_of
from tests.support.events import store_of
from tests.support.server import Trader, accepted

FIRST_MS = from_rfc3339("2025-06-02T00:00:00Z")
BTC, ETH = "bybit:BTCUSDT", "bybit:ETHUSDT"


@cache
def simulated(days=5):
    """Bybit's four simulated markets, from `FIRST_MS`."""
    drawn = Simulation(1, FIRST_MS).between(FIRST_MS, FIRST_MS + days * DAY_MS)
    return History(drawn.label, (each for each in drawn.series.values() if each.instrument.venue == "bybit"))


def changed_after(history, at_ms):
    """Other prices, volumes and rates after the open at `at_ms`, in a finer tick, and with one gap more."""
    changed = []
    for series in history.series.values():
        later = series.start_ms >= at_ms
        ticks, volume = series.ticks * 100, np.where(later, series.volume * 7, series.volume)
        ticks[later] = ticks[later] // 37 + 1
        first = int(later.argmax())
        ticks[first, :2] = series.ticks[first, 0] * 100
        kept = np.arange(len(series)) != first + 3
        settlements = tuple(
            each if each.at_ms <= at_ms else replace(each, rate=each.rate * 9) for each in series.settlements
        )
        instrument = replace(series.instrument, tick=series.instrument.tick / 100, step=series.instrument.step * 100)
        arrays = {"start_ms": series.start_ms[kept], "ticks": ticks[kept], "volume": volume[kept]}
        changed.append(replace(series, instrument=instrument, settlements=settlements, **arrays))
    return History(history.label, changed)


def store_history(server, history=None):
    """In place of the history that the league has."""
    with store_of(server) as database, database.writing() as session:
        session.connection().exec_driver_sql("DELETE FROM price_days")
        save_history(session, history or simulated(), imported=True)


def store_a_week(server):
    """One market, on a venue of this league that never closes."""
    venue = next(name for name in accepted(server.http.get("/api/rules"))["venues"] if not spec_of(name).hours)
    series = simulated(7).series["bybit:SOLUSDT"]
    series = replace(series, instrument=replace(series.instrument, venue=venue), settlements=())
    store_history(server, History(simulated().label, [series]))


class Player(Trader):
    """A `Trader` whose paths are under a new run's address."""

    def __init__(self, trader, **fields):
        self.run = accepted(trader.post("/api/practice", **{"days": 1, **fields}))["run"]
        self.http, self.slug, self.name = trader.http, trader.slug, trader.name
        self.key, self.markets = self.run["key"], self.run["markets"]
        self.root = self.run["url"][self.run["url"].index("/practice/") :]

    def request(self, method, path, **options):
        return super().request(method, self.root + path, **options)

    def advance(self, seconds=3600, **fields):
        return accepted(self.post("/api/advance", seconds=seconds, **fields))

    def finish(self):
        return accepted(self.post("/api/finish"))

    def market(self, index=0):
        return accepted(self.get("/api/markets", symbol=self.markets[index]))["markets"][0]

    def buy(self, index=0, stop=0.98, **fields):
        """`stop`, `target` and `price` are multiples of the quote."""
        bid = float(self.market(index)["bid"])
        levels = {name: fields.pop(name) * bid for name in ("target", "price") if name in fields}
        return self.enter(**{"symbol": self.markets[index], "stop": stop * bid, "risk": 10, **levels, **fields})

    def ledger(self):
        return self.get(f"/api/agents/{self.slug}/ledger").text
