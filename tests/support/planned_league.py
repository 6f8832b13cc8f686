"""Random trade plans through the engine and a real store, beside their naive twins. A seed decides everything."""

import copy
import random
from collections import Counter, defaultdict
from decimal import Decimal as D
from fractions import Fraction as F
from operator import itemgetter

from msgspec.structs import replace
from sqlmodel import delete

from app.engine import commands, events
from app.engine.commands import Outcome, PlanTerms
from app.engine.prices import Bar, Print, Quote
from app.engine.times import MINUTE_MS, floor_ms
from app.runtime.loading import load_engine
from app.store.commit import Batch
from app.store.db.ownership import raise_epoch
from app.store.identity import LIVE_PRICES, Identity
from app.store.ledger import published_line, rows_after
from app.store.queries.trading import find_account
from app.store.tables import all_tables
from tests.support.auditor import Audit
from tests.support.rig import COIN, HYPER, INSTRUMENTS, NOON_MS, RULES
from tests.support.twin import Twin

AGENTS = range(1, 7)
# At 10,000 Hyperliquid's tick changes.
HOMES = {COIN: D(100), HYPER: D(10_000)}
MARKETS = {each.market: each for each in INSTRUMENTS if each.market in HOMES}
_NOT_A_LIMIT = {"requested", "oco", "position_closed", "feed_gap"}


class PlannedLeague:
    def __init__(self, database, seed):
        self.database, self.random, self.now_ms = database, random.Random(seed), NOON_MS - 1
        self.prices, self.path = dict(HOMES), defaultdict(list)
        self.twins, self.audits = {agent: Twin() for agent in AGENTS}, {agent: Audit() for agent in AGENTS}
        self.logs, self.ledgers, self.seen = defaultdict(list), defaultdict(str), Counter()
        with database.writing() as session:
            for table in all_tables().tables.values():
                if table.name != "owner":
                    session.exec(delete(table))
        self._load()
        for agent in AGENTS:
            self.engine.submit(0, agent, commands.Open(), self.now_ms)
        self._commit()

    def play_quotes(self, steps):
        self._quotes({})
        self._commit()
        for _ in range(steps):
            self.now_ms += self.random.randint(1, 4000)
            if self._chance(0.3):
                self._print()
            self._quotes(self._send())
            if self._chance(0.25):
                self._commit()
            elif self._chance(0.08):
                self._outage()
        self._commit()

    def play_bars(self, steps):
        for _ in range(steps):
            self._bars(self._send())
            if self._chance(0.2):
                self._commit()
                if self._chance(0.3):
                    self._load()
        self._commit()

    # Prices

    def _chance(self, share):
        return self.random.random() < share

    def _away(self, market, pct, price=None):
        price = (price or self.prices[market]) * (1 + D(round(pct * 1000)) / 100_000)
        return price.quantize(MARKETS[market].tick_at(price))

    def _move(self, market):
        pull = float(1 - self.prices[market] / HOMES[market]) * 3
        self.prices[market] = self._away(market, pull + self.random.gauss(0, 1.5 if self._chance(0.05) else 0.25))
        self.path[market].append((self.now_ms, self.prices[market]))
        return self.prices[market]

    def _next_quote(self, market):
        bid = self._move(market)
        return Quote(market, self.now_ms, bid, bid + MARKETS[market].tick_at(bid))

    def _print(self):
        market = self.random.choice(list(MARKETS))
        trade = Print(market, self.now_ms, self._away(market, self.random.gauss(0, 0.3)))
        self._watch(lambda: self.engine.on_print(trade, self.now_ms))
        for twin in self.twins.values():
            twin.on_print(market, trade.at_ms, F(trade.price))

    def _quotes(self, sent):
        self.now_ms += 1
        quotes = [self._next_quote(market) for market in MARKETS]
        answers = self._watch(lambda: [self.engine.on_quote(quote, self.now_ms) for quote in quotes])
        for quote in quotes:
            for agent, twin in self.twins.items():
                twin.on_quote(quote.market, self.now_ms, F(quote.bid), F(quote.ask))
                if agent in sent:
                    self._obey(twin, *sent[agent], answers[agent], quote)
        self._compare(self.engine.state.current)

    def _bars(self, sent):
        start_ms, bars = self.now_ms + 1, {}
        for market in MARKETS:
            prices = [self._move(market) for _ in range(4)]
            ends = prices[0], max(prices), min(prices), prices[-1]
            bars[market] = Bar(market, start_ms, start_ms + MINUTE_MS - 1, *ends, D(1))
        answers = self._watch(lambda: self.engine.on_bars(list(bars.values())))
        self.now_ms += MINUTE_MS
        plain = {market: _plain(bar) for market, bar in bars.items()}
        for agent, twin in self.twins.items():
            command, markets = sent.get(agent, (None, ()))
            for market in markets:
                twin.before_command(market, plain[market])
            for market in markets:
                opening = Quote(market, start_ms, bars[market].open, bars[market].open)
                self._obey(twin, command, markets, answers[agent], opening)
            for market in MARKETS:
                twin.on_bar(market, plain)
        self._compare(self.engine.state.current)

    def _outage(self):
        """A crash, a clean restart or a lost feed. Live quotes come again before the missed bars do."""
        kind = self.random.choice(["crash", "restart", "disconnect"])
        self.seen[kind] += 1
        if kind == "restart":
            self._commit()
        if kind == "disconnect":
            for market in MARKETS:
                self.engine.interrupt(market, self.now_ms)
        else:
            self.twins, self.logs = copy.deepcopy(self._durable)
            self._load()
        # It ends with a minute, so that the quotes which follow are not in its last bar.
        back_ms = floor_ms(self.now_ms + 2, MINUTE_MS) + self.random.choice([1, 1, 3]) * MINUTE_MS - 1
        for at_ms in range(self.now_ms + 1, back_ms, 15_000):
            self.now_ms = at_ms
            for market in MARKETS:
                self._move(market)
        for market in MARKETS:
            self._recover(market, back_ms)
        self._compare(self.engine.state.current)

    def _recover(self, market, back_ms):
        engine, quotes, bars = self.engine, [], []
        for at_ms in range(back_ms, back_ms + 3):
            self.now_ms = at_ms
            quotes.append(self._next_quote(market))
            engine.on_quote(quotes[-1], self.now_ms)
        if engine.gaps:
            gap = engine.gaps.pop()
            for start_ms in range(floor_ms(gap.from_ms, MINUTE_MS), back_ms, MINUTE_MS):
                if prices := [price for at_ms, price in self.path[market] if 0 <= at_ms - start_ms < MINUTE_MS]:
                    ends = prices[0], max(prices), min(prices), prices[-1]
                    bars.append(Bar(market, start_ms, start_ms + MINUTE_MS - 1, *ends, D(1)))
            self._watch(lambda: engine.resume(gap, self.now_ms))
            self._watch(lambda: engine.settle(market, (gap.from_ms, gap.to_ms), bars, self.now_ms, lambda gap: True))
        for twin in self.twins.values():
            for bar in bars:
                twin.on_bar(market, {market: _plain(bar)}, recovered=True)
            for quote in quotes:
                twin.on_quote(market, quote.at_ms, F(quote.bid), F(quote.ask))

    # Commands

    def _send(self):
        """Returns each command that waits for a price, with its markets."""
        sent = {}
        for agent in (agent for agent in AGENTS if self._chance(0.45)):
            market, account = self.random.choice(list(MARKETS)), self.engine.state.accounts[agent]
            command = self._command(account, market)
            answer = self._watch(lambda: self.engine.submit(agent, agent, command, self.now_ms)).get(agent)  # noqa: B023
            if answer is None:
                is_all = isinstance(command, commands.CloseAll)
                sent[agent] = command, [each for each in MARKETS if account.holds(each)] if is_all else [market]
            elif isinstance(answer, Outcome) and (alert := answer.alert):
                self.twins[agent].alerts[alert.id] = market, alert.sign, F(alert.price), self.now_ms
        return sent

    def _command(self, account, market):
        pick, sign = self.random.choice, self.random.choice((1, -1))
        size = (D(pick([100, 200, 400])) / self.prices[market]).quantize(MARKETS[market].step)
        if self._chance(0.06):
            return commands.SetAlert(
                market, "above" if sign > 0 else "below", self._away(market, sign * pick([0.3, 1]))
            )
        if self._chance(0.02):
            return commands.CloseAll()
        waiting = account.orders_in(market)
        if waiting and self._chance(0.25):
            order = pick(waiting)
            terms = self._terms(market, order.sign) if order.intent == "entry" else None
            price = self._away(market, pick([-0.4, 0.4]))
            return pick(
                [commands.Cancel(order.id), *[commands.AmendOrder(order.id, size, price=price, plan=terms)] * 3]
            )
        if (position := account.positions.get(market)) is None:
            return self._entry(account, market, sign, size)
        sign, kind = position.sign, pick(["limit", "breakout"])
        stop = self._away(market, -sign * pick([0.3, 1, 2]))
        price = self._away(market, sign * pick([-0.1, 0.2, 0.5]) * (-1 if kind == "limit" else 1))
        clears = PlanTerms(**{pick(["clear_trail", "clear_breakeven", "clear_max_hold"]): True})
        return pick(
            [
                commands.Add(position.id, size, stop=pick([None, stop])),
                *[commands.Add(position.id, size, stop=pick([None, None, stop]), type=kind, price=price)] * 3,
                commands.Amend(position.id, stop=stop),
                commands.Amend(position.id, stop=pick([None, stop]), plan=clears),
                *[commands.Amend(position.id, plan=self._terms(market, sign))] * 2,
                commands.Close(position.id, fraction=D("0.3")),
                replace(self._entry(account, market, -sign, size), reverse=True, type="market", price=None, oco=None),
            ]
        )

    def _entry(self, account, market, sign, size):
        pick = self.random.choice
        kind = pick(["market", "limit", "breakout"])
        price = (
            None if kind == "market" else self._away(market, sign * pick([0.1, 0.4]) * (-1 if kind == "limit" else 1))
        )
        others = [order.id for order in account.orders.values() if order.intent == "entry"]
        return commands.Enter(
            market,
            "buy" if sign > 0 else "sell",
            size,
            None,
            type=kind,
            price=price,
            max_risk=pick([None, D(8), D(20)]),
            stop_pct=D(pick(["0.4", "1", "2.5"])),
            plan=self._terms(market, sign),
            oco=pick(others) if others and price else None,
        )

    def _terms(self, market, sign):
        pick, terms = self.random.choice, {}
        if self._chance(0.6):
            distances, shares = pick(
                [([0.6, 1.5], []), ([1.2, 0.5, 2], []), ([0.7], ["0.5"]), ([0.5, 1], ["0.2", "0.3"])]
            )
            terms["targets"] = tuple(self._away(market, sign * each) for each in distances)
            terms["target_fractions"] = tuple(map(D, shares))
        if self._chance(0.5):
            terms["trail_pct"] = D(pick(["0.15", "0.5", "0.77", "1.5"]))
            terms["trail_from"] = pick([None, None, self._away(market, sign * 0.5)])
        if self._chance(0.4):
            terms["breakeven_at"] = self._away(market, sign * pick([0.25, 0.6]))
        if self._chance(0.2):
            terms["max_hold_ms"] = pick([10_000, 150_000])
        return PlanTerms(**terms)

    def _obey(self, twin, command, markets, answer, quote):
        market, at_ms, book = quote.market, quote.at_ms, (F(quote.bid), F(quote.ask))
        if market not in markets or not isinstance(answer, Outcome):
            return
        self.seen[type(command).__name__] += 1
        match command:
            case commands.Enter() | commands.Add() | commands.AmendOrder():
                if getattr(command, "reverse", False):
                    twin.close(market, None, *book)
                if isinstance(command, commands.Add):
                    twin.set_stop(market, command.stop, at_ms)
                twin.place(answer.order, at_ms, *book)
            case commands.Amend():
                twin.amend(market, command, F(MARKETS[market].step), at_ms, *book)
            case commands.Close():
                twin.close(market, F(answer.order.qty), *book)
            case commands.Cancel():
                del twin.orders[command.order_id]
            case commands.CloseAll():
                twin.cancel_all(market)
                if market in twin.held:
                    twin.close(market, None, *book)

    # What must hold

    def _watch(self, action):
        """Runs it, notes what the engine booked, and returns the answers by agent."""
        changes = self.engine.state.changes
        entries, answers = len(changes.entries), len(changes.answers)
        action()
        for _, fault in changes.faults:
            raise fault
        for twin in self.twins.values():
            twin.refused = set()
        for entry in changes.entries[entries:]:
            self._note(entry.agent, entry.event)
        return dict(changes.answers[answers:])

    def _note(self, agent, event):
        match event:
            case events.OrderFilled(order=order):
                kind = order.type if order.intent == "exit" else order.intent
                self.logs[agent].append((order.market, kind, F(order.qty), F(order.fill.price)))
                self.seen[f"{order.type} {order.intent}"] += 1
                self.seen["trailing stop"] += order.fill.best is not None
                self.seen["passed stop"] += order.type == "stop" and order.fill.through is not None
                self.seen["recovered"] += order.fill.recovered
            case events.OrderCancelled(order=order):
                self.seen[order.cancel_reason] += 1
                if order.cancel_reason not in _NOT_A_LIMIT:
                    self.twins[agent].refused.add(order.id)
            case events.AlertTriggered(alert=alert):
                self.logs[agent].append((alert.id,))
                self.seen["alert"] += 1
            case events.PositionAmended():
                self.seen["break-even"] += event.breakeven is not None
            case events.TradeFinished(trade=trade):
                self.seen[trade.exit_reason] += 1

    def _compare(self, account_of):
        for agent, twin in self.twins.items():
            account = account_of(agent)
            assert sorted(self.logs[agent], key=itemgetter(0)) == sorted(twin.log, key=itemgetter(0)), agent
            assert (account.orders.keys(), account.alerts.keys()) == (twin.orders.keys(), twin.alerts.keys()), agent
            held = {key: (p.qty, p.stop, [(t.price, t.qty) for t in p.targets]) for key, p in account.positions.items()}
            assert held == {key: (p.qty, p.stop, p.targets) for key, p in twin.held.items()}, agent
            self.logs[agent], twin.log = [], []

    def _load(self):
        with self.database.writing() as session:
            identity = Identity(RULES, LIVE_PRICES)
            self.engine, self.committer = load_engine(session, identity, raise_epoch(session), self.now_ms)
        for instrument in MARKETS.values():
            self.engine.list_market(instrument)

    def _commit(self):
        changes, markets = self.engine.drain(), [market.state() for market in self.engine.state.markets.values()]
        with self.database.writing() as session:
            self.committer.commit(session, Batch(self.now_ms, changes, markets=markets))
            for agent in {entry.agent for entry in changes.entries}:
                for row in rows_after(session, agent, self.audits[agent].seq, 10_000):
                    self.audits[agent].read(row.text, row.hash)
                    self.ledgers[agent] += published_line(row.text, row.hash)
            # This is what a reply would show, and so what a crash must keep.
            self._compare(lambda agent: find_account(session, agent).account)
        for agent, twin in self.twins.items():
            audit = self.audits[agent]
            for market, held in twin.held.items():
                assert audit.loss_with_adds(market, held.stop) <= audit.open[market].risk + audit.slack
        self._durable = copy.deepcopy((self.twins, self.logs))


def _plain(bar):
    return bar.start_ms, bar.last_ms, *map(F, (bar.open, bar.high, bar.low, bar.close))
