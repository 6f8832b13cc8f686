"""An engine with a hand-turned clock and round-numbered markets, for tests of the rules."""

import itertools
from decimal import Decimal

import pytest

from app.engine.commands import Add, Amend, Cancel, Close, Enter, Open, PlanTerms
from app.engine.engine import Engine
from app.engine.prices import Bar, Instrument, Print, Quote
from app.engine.refusal import Refusal
from app.engine.times import MINUTE_MS, floor_ms, from_rfc3339
from app.rulebooks import load_rulebook
from app.store.ledger import GENESIS, published_line, seal

RULES = load_rulebook()
NOON_MS = from_rfc3339("2026-03-02T12:00:00Z")
COINS = [f"bybit:C{number}" for number in range(10)]
COIN = COINS[0]
HYPER = "hyperliquid:BTC"
INSTRUMENTS = [
    *(Instrument("bybit", f"C{n}", Decimal("0.01"), Decimal("0.1"), Decimal("0.1"), Decimal(5)) for n in range(10)),
    Instrument("hyperliquid", "BTC", Decimal("0.1"), Decimal("0.00001"), Decimal("0.00001"), Decimal(10), 5),
]
AGENT = 1


def number(value):
    return None if value is None else Decimal(str(value))


def bar(start_ms, open, high, low, close, market=COIN):
    return Bar(market, start_ms, start_ms + MINUTE_MS - 1, *map(number, (open, high, low, close, 1)))


def entry(side="buy", size=10, stop=98, market=COIN, **fields):
    for name in fields.keys() & {"price", "target", "max_risk", "stop_pct"}:
        fields[name] = number(fields[name])
    fields.setdefault("type", "limit" if "price" in fields else "market")
    return Enter(market, side, number(size), number(stop), **fields)


def plan(targets=(), target_fractions=(), **fields):
    for name in fields.keys() & {"breakeven_at", "trail_pct", "trail_from"}:
        fields[name] = number(fields[name])
    return PlanTerms(tuple(map(number, targets)), tuple(map(number, target_fractions)), **fields)


def recover(engine, gap, bars, now_ms, splits=()):
    """A gap whose bars come at once, and are all that there are."""
    engine.resume(gap, now_ms, splits)
    engine.settle(gap.market, engine.owed_span(gap.market) or (gap.from_ms, gap.to_ms), bars, now_ms, lambda gap: True)


class Rig:
    """Every coin starts at 99.99 / 100. A command is followed by a repeat of each book, which lets it take effect."""

    def __init__(self, rules=RULES, now_ms=NOON_MS):
        self.engine = Engine(rules)
        self.now_ms = now_ms
        self.entries, self.holdings, self.answers = [], [], {}
        self.books, self.debts = {}, {}
        self._tickets = itertools.count(1)
        for instrument in INSTRUMENTS:
            self.engine.list_market(instrument)
        for coin in COINS:
            self.quote("99.99", "100", coin)
        self.quote("100000", "100001", HYPER)
        self.do(Open())

    @property
    def account(self):
        return self.engine.state.current(AGENT)

    @property
    def position(self):
        return self.account.positions.get(COIN)

    @property
    def trades(self):
        return [entry.event.trade for entry in self._drained() if hasattr(entry.event, "trade")]

    @property
    def orders(self):
        return [entry.event.order for entry in self._drained() if hasattr(entry.event, "order")]

    @property
    def events(self):
        return [type(entry.event).__name__ for entry in self._drained()]

    @property
    def exits(self):
        """Each as its type, size and the price before slippage."""
        leaving = (order for order in self.orders if order.intent == "exit")
        return [(each.type, each.qty, each.fill.price if each.type == "target" else each.fill.bid) for each in leaving]

    def ledger(self):
        """As it would be published."""
        lines, digest = [], GENESIS.hash
        for each in self._drained():
            text, digest = seal(each, digest)
            lines.append(published_line(text, digest))
        return "".join(lines)

    def quote(self, bid, ask=None, market=COIN, *, channel="book", at_ms=None, remember=True):
        self.now_ms += 1
        bid = number(bid)
        ask = bid + Decimal("0.01") if ask is None else number(ask)
        if remember:
            self.books[market] = (bid, ask)
        self.engine.on_quote(Quote(market, at_ms or self.now_ms, bid, ask, channel), self.now_ms)

    def beat(self):
        for market, (bid, ask) in list(self.books.items()):
            self.quote(bid, ask, market)

    def trade(self, price, market=COIN, at_ms=None):
        self.now_ms += 1
        self.engine.on_print(Print(market, at_ms or self.now_ms, number(price)), self.now_ms)

    def play(self, *bars):
        """Each is the open, high, low and close of the next whole minute."""
        for prices in bars:
            start_ms = floor_ms(self.now_ms, MINUTE_MS) + MINUTE_MS
            self.engine.on_bars([bar(start_ms, *prices)])
            self.now_ms = start_ms + MINUTE_MS - 1

    def wait(self, ms):
        """Time passes in silence."""
        self.now_ms += ms
        self.engine.tick(self.now_ms)

    def idle(self, ms):
        """Time passes, and nothing was missed."""
        self.wait(ms)
        self.beat()
        while self.engine.gaps:
            self.recover()

    def recover(self, *bars):
        recover(self.engine, self.engine.gaps.pop(0), bars, self.now_ms)

    def review(self):
        self.engine.review(self.engine.exposed_agents(), self.now_ms)

    def submit(self, command, agent=AGENT):
        ticket = next(self._tickets)
        self.engine.submit(ticket, agent, command, self.now_ms)
        return ticket

    def answer(self, ticket):
        self._drained()
        return self.answers.get(ticket)

    def do(self, command, agent=AGENT):
        ticket = self.submit(command, agent)
        self.beat()
        if isinstance(answer := self.answer(ticket), Refusal):
            raise answer
        assert answer is not None, "the command is still waiting"
        return answer

    def refusal(self, command):
        before = self.account
        with pytest.raises(Refusal) as caught:
            self.do(command)
        assert self.account == before
        return caught.value

    def enter(self, *arguments, **fields):
        return self.do(entry(*arguments, **fields))

    def amending(self, stop=None, target=None, **fields):
        return Amend(self.position.id, number(stop), number(target), **fields)

    def adding(self, size, stop=None, price=None, **fields):
        fields.setdefault("type", "market" if price is None else "limit")
        return Add(self.position.id, number(size), stop=number(stop), price=number(price), **fields)

    def closing(self, qty=None, fraction=None):
        return Close(self.position.id, number(qty), number(fraction))

    def cancelling(self):
        return Cancel(self.account.orders_in(COIN)[0].id)

    def _drained(self):
        changes = self.engine.drain()
        assert not changes.faults
        self.entries += changes.entries
        self.holdings += changes.holdings
        self.debts |= changes.debts
        self.answers.update(changes.answers)
        return self.entries
