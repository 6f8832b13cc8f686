"""Many random agents on simulated prices, with every kind of command and no outage. A seed decides everything.

The digests of these ledgers are frozen in tests/release. Names here may change; the draws and their order may not.
"""

import random
from collections import defaultdict
from decimal import Decimal

from app.engine.commands import Add, Amend, Cancel, Close, Enter, Freeze, Open, Resume
from app.engine.engine import Engine
from app.engine.prices import Bar, Instrument, Print, Quote, Settlement
from app.rulebooks import load_rulebook
from app.store.ledger import GENESIS, published_line, seal

TICK, STEP = Decimal("0.0001"), Decimal("0.1")
INSTRUMENTS = [
    Instrument(venue, symbol, TICK, STEP, STEP, Decimal(5))
    for venue in ("bybit", "hyperliquid")
    for symbol in ("XRP", "ADA", "SUI")
]
AGENTS = range(1, 25)
STEPS = 300
# 2026-03-02T23:58:00Z, so that each run crosses a midnight.
START_MS = 1_772_495_880_000
RUNS = {"quotes-1": (1, False), "quotes-2": (2, False), "bars-3": (3, True)}


def replayed_ledgers(run):
    """Each agent's ledger, as it would be published."""
    seed, on_bars = RUNS[run]
    replay = _Replay(seed)
    for _ in range(STEPS):
        replay.step(on_bars=on_bars)
    return dict(replay.ledgers)


class _Replay:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.engine = Engine(load_rulebook("open/1"), "simulated")
        self.now_ms = START_MS
        self.prices = {instrument.market: Decimal(2) for instrument in INSTRUMENTS}
        self.ledgers, self.heads = defaultdict(str), defaultdict(lambda: GENESIS.hash)
        self.holdings, self.unpublished = [], []
        for instrument in INSTRUMENTS:
            self.engine.list_market(instrument)
        for agent in AGENTS:
            self.engine.submit(0, agent, Open(), self.now_ms)

    def step(self, *, on_bars):
        for agent in AGENTS:
            if self._chance(0.4):
                self.engine.submit(0, agent, self._command(agent), self.now_ms)
        self._bars() if on_bars else self._quotes()
        self.engine.tick(self.now_ms)
        if self._chance(0.1):
            self.engine.review(self.engine.exposed_agents(), self.now_ms)
        self._record()
        self._fund()
        self._record()

    # Python promises the same sequence in every version for `random()` alone.

    def _chance(self, share):
        return self.random.random() < share

    def _between(self, least, most):
        return least + int(self.random.random() * (most - least + 1))

    def _one_of(self, *choices):
        return choices[self._between(0, len(choices) - 1)]

    def _near(self, price, least, most):
        return price + TICK * self._between(least, most)

    def _command(self, agent):
        account, market = self.engine.state.accounts[agent], self._one_of(*self.prices)
        if self._chance(0.3 if account.frozen else 0.01):
            return Resume() if account.frozen else Freeze()
        if (waiting := account.orders_in(market)) and self._chance(0.5):
            return Cancel(waiting[0].id)
        if market in account.positions and self._chance(0.95):
            return self._management(account.positions[market])
        return self._entry(market, is_reckless=agent % 4 == 0)

    def _management(self, position):
        price, size = self.prices[position.market], Decimal(self._between(1, 400))
        stop = price - position.sign * self._near(0, -10, 400)
        return self._one_of(
            Add(position.id, size),
            Add(position.id, size, unit="notional", stop=stop),
            Amend(position.id, stop=stop),
            Amend(position.id, target=price + position.sign * self._near(0, -10, 200)),
            Amend(position.id, clear_target=True),
            Close(position.id, qty=size),
            Close(position.id, fraction=Decimal("0.37")),
            Close(position.id),
        )

    def _entry(self, market, *, is_reckless):
        price, sign = self.prices[market], self._one_of(1, -1)
        kind = self._one_of("market", "limit", "breakout")
        unit, most = self._one_of(("qty", 900), ("notional", 1800), ("risk", 15), ("equity_pct", 90))
        return Enter(
            market,
            "buy" if sign > 0 else "sell",
            Decimal(self._between(1, most * (12 if is_reckless else 1))),
            price - sign * self._near(0, 30, 300),
            unit=unit,
            type=kind,
            price=None if kind == "market" else self._near(price, -60, 60),
            target=self._one_of(None, price + sign * self._near(0, 45, 200)),
            max_risk=self._one_of(None, None, Decimal(5), Decimal(30)),
            expires_in_ms=None if kind == "market" else self._one_of(None, 2000, 180_000),
            dry_run=self._chance(0.05),
            remark=self._one_of(None, f"{self._between(0, 2**32):032x}"),
        )

    def _move(self, price):
        """Now and then a jump, which passes stops by far."""
        reach = 2500 if self._chance(0.01) else 50
        return max(Decimal("1.5"), self._near(price, -reach, reach))

    def _bars(self):
        bars = []
        for market, price in self.prices.items():
            opening = self._move(price)
            self.prices[market] = close = self._near(opening, -60, 60)
            high, low = self._near(max(opening, close), 0, 60), self._near(min(opening, close), -60, 0)
            bars.append(Bar(market, self.now_ms + 1, self.now_ms + 60_000, opening, high, low, close, Decimal(1)))
        self.engine.on_bars(bars)
        self.now_ms += 60_000

    def _quotes(self):
        self.now_ms += self._between(200, 1500)
        for market, price in self.prices.items():
            self.engine.on_print(Print(market, self.now_ms - 1, self._near(price, -40, 40)), self.now_ms)
            self.prices[market] = bid = self._move(price)
            self.engine.on_quote(Quote(market, self.now_ms, bid, self._near(bid, 1, 3)), self.now_ms)

    def _fund(self):
        """Each rate is published a few settlements late."""
        if self._chance(0.2):
            market, rate = self._one_of(*self.prices), Decimal(self._between(-9999, 9999)).scaleb(-8)
            self.unpublished.append(Settlement(market, self.now_ms, rate, self.prices[market], "mark"))
        if len(self.unpublished) > 2:
            due = self.unpublished.pop(0)
            ended = [
                each for each in self.holdings if each.market == due.market and each.from_ms < due.at_ms <= each.to_ms
            ]
            self.engine.fund(due, ended + self.engine.holdings_at(due.market, due.at_ms), self.now_ms)

    def _record(self):
        changes = self.engine.drain()
        assert not changes.faults
        assert not self.engine.gaps
        self.holdings += changes.holdings
        for entry in changes.entries:
            text, self.heads[entry.agent] = seal(entry, self.heads[entry.agent])
            self.ledgers[entry.agent] += published_line(text, self.heads[entry.agent])
