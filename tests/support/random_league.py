"""Random agents on simulated quotes or bars, and their ledgers. A seed decides everything."""

import random
from collections import defaultdict
from decimal import Decimal

from app.engine.commands import Add, Amend, Cancel, Close, Enter, Open
from app.engine.engine import Engine
from app.engine.prices import Bar, Instrument, Print, Quote, Settlement
from app.rulebooks import load_rulebook
from app.store.ledger import GENESIS, published_line, seal
from tests.support.rig import recover

TICK, STEP = Decimal("0.0001"), Decimal("0.1")
INSTRUMENTS = [Instrument(venue, "XRP", TICK, STEP, STEP, Decimal(5)) for venue in ("bybit", "hyperliquid")]
AGENTS = range(1, 5)


class RandomLeague:
    def __init__(self, seed, rules=None, *, late_bars=False):
        self.late_bars = late_bars
        self.random = random.Random(seed)
        self.engine = Engine(rules or load_rulebook(), "simulated")
        self.now_ms = 1_772_409_600_000
        self.prices = {instrument.market: Decimal(2) for instrument in INSTRUMENTS}
        self.ledgers, self.heads = defaultdict(str), defaultdict(lambda: GENESIS.hash)
        self.holdings, self.unpublished = [], []
        for instrument in INSTRUMENTS:
            self.engine.list_market(instrument)
        for agent in AGENTS:
            self.engine.submit(0, agent, Open(), self.now_ms)

    def play(self, steps, *, on_bars):
        for _ in range(steps):
            for agent in AGENTS:
                self.engine.submit(0, agent, self._command(agent), self.now_ms)
            self._bars() if on_bars else self._quotes()
            self._record()
            self._fund()
        self._record()

    def _near(self, price, least, most):
        return price + TICK * self.random.randint(least, most)

    def _command(self, agent):
        market, sign = self.random.choice(list(self.prices)), self.random.choice((1, -1))
        account, price, size = self.engine.state.accounts[agent], self.prices[market], self._near(0, 30, 999) * 1000
        if waiting := account.orders_in(market):
            return Cancel(waiting[0].id) if self.random.random() < 0.2 else Open()
        if (position := account.positions.get(market)) is not None:
            stop = price - position.sign * self._near(0, 20, 400)
            return self.random.choice(
                [Add(position.id, size), Add(position.id, size, stop=stop), Amend(position.id, stop=stop)]
                + [Close(position.id, fraction=Decimal(fraction)) for fraction in ("0.3", "0.5", "1")]
            )
        kind = self.random.choice(("market", "limit", "breakout"))
        return Enter(
            market,
            "buy" if sign > 0 else "sell",
            size,
            price - sign * self._near(0, 50, 300),
            type=kind,
            price=None if kind == "market" else self._near(price, -40, 40),
            target=price + sign * self._near(0, 45, 150),
            max_risk=self.random.choice((None, Decimal(5), Decimal(20))),
        )

    def _bar(self, market, start_ms):
        opening = self._near(self.prices[market], -20, 20)
        self.prices[market] = close = self._near(opening, -60, 60)
        high, low = self._near(max(opening, close), 0, 60), self._near(min(opening, close), -60, 0)
        return Bar(market, start_ms, start_ms + 59_999, opening, high, low, close, Decimal(1))

    def _bars(self):
        self.engine.on_bars([self._bar(market, self.now_ms + 1) for market in self.prices])
        self.now_ms += 60_000

    def _quotes(self):
        missed_from_ms = self.now_ms + 1
        self.now_ms += 70_000 if self.random.random() < 0.05 else 500
        for market, price in self.prices.items():
            self.engine.on_print(Print(market, self.now_ms - 1, self._near(price, -40, 40)), self.now_ms)
            self.prices[market] = bid = self._near(price, -60, 60)
            self.engine.on_quote(Quote(market, self.now_ms, bid, self._near(bid, 1, 3)), self.now_ms)
        if self.late_bars:
            self._settle_late()
        while self.engine.gaps:
            gap = self.engine.gaps.pop()
            recover(self.engine, gap, [self._bar(gap.market, missed_from_ms)], self.now_ms)

    def _settle_late(self):
        """Owed bars are seldom sent, so that accounts stop waiting for them and trade on."""
        while self.engine.gaps:
            self.engine.resume(self.engine.gaps.pop(), self.now_ms)
        self.engine.tick(self.now_ms + 300_000 * (self.random.random() < 0.5))
        for market in self.prices:
            if (span := self.engine.owed_span(market)) and self.random.random() < 0.2:
                bars = [self._bar(market, span[0] + 1)]
                self.engine.settle(market, span, bars, self.now_ms, lambda gap: self.random.random() < 0.8)

    def _fund(self):
        """Each rate is published a few settlements late."""
        if self.random.random() < 0.2:
            market = self.random.choice(list(self.prices))
            rate = Decimal(self.random.randint(-9999, 9999)).scaleb(-8)
            self.unpublished.append(Settlement(market, self.now_ms, rate, self.prices[market], "mark"))
        if len(self.unpublished) > 2 and not self.engine.awaiting_bars(self.unpublished[0].market, self.now_ms):
            due = self.unpublished.pop(0)
            ended = [
                each for each in self.holdings if each.market == due.market and each.from_ms < due.at_ms <= each.to_ms
            ]
            self.engine.fund(due, ended + self.engine.holdings_at(due.market, due.at_ms), self.now_ms)

    def _record(self):
        changes = self.engine.drain()
        assert not changes.faults
        self.holdings += changes.holdings
        for entry in changes.entries:
            text, self.heads[entry.agent] = seal(entry, self.heads[entry.agent])
            self.ledgers[entry.agent] += published_line(text, self.heads[entry.agent])
