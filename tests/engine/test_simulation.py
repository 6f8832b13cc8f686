"""Random agents, quotes, gaps and restarts through the engine and a real store, checked by an independent auditor."""

import random
from collections import Counter
from decimal import Decimal
from fractions import Fraction as F

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from sqlmodel import delete, select

from app.engine.accounts import Account, apply
from app.engine.commands import Add, Amend, Cancel, Close, Enter, Freeze, Open, Outcome, Resume
from app.engine.prices import Bar, Print, Quote, Settlement
from app.engine.times import HOUR_MS, MINUTE_MS, floor_ms
from app.runtime.loading import load_engine
from app.store.commit import Batch
from app.store.db.ownership import raise_epoch
from app.store.identity import LIVE_PRICES, Identity
from app.store.ledger import read_entry, rows_after
from app.store.queries.funding import unfunded
from app.store.queries.trading import all_accounts
from app.store.tables import all_tables
from app.store.tables.trading import TradeRow
from tests.support.auditor import Audit
from tests.support.rig import COINS, INSTRUMENTS, NOON_MS, RULES

AGENTS = (1, 2, 3)
STEPS = 250
TICK = Decimal("0.01")


class World:
    def __init__(self, database, seed, seen):
        self.database, self.random, self.seen = database, random.Random(seed), seen
        self.now_ms, self.promptness = NOON_MS, 1
        self.bids = dict.fromkeys(COINS, Decimal(100))
        self.audits = {agent: Audit() for agent in AGENTS}
        self.pending, self.tickets, self.settlements, self.fills = {}, 0, [], Counter()
        with database.writing() as session:
            for table in all_tables().tables.values():
                if table.name != "owner":
                    session.exec(delete(table))
        self.restart()
        for agent in AGENTS:
            self.submit(agent, Open())
        self.all_quotes()

    # What can happen

    def restart(self):
        with self.database.writing() as session:
            identity = Identity(RULES, LIVE_PRICES)
            self.engine, self.committer = load_engine(session, identity, raise_epoch(session), self.now_ms)
        self.pending = {}
        for instrument in INSTRUMENTS:
            self.engine.list_market(instrument)

    def quote(self, market=None):
        market = market or self.random.choice(COINS)
        spread = self.random.choice([0.002] * 12 + [0.02] * 5 + [0.15])
        bid = self.bids[market] = self.near(self.bids[market], spread)
        self.now_ms += self.random.randint(1, 60)
        self.engine.on_quote(Quote(market, self.now_ms, bid, bid + TICK), self.now_ms)
        self.recover()
        self.commit()
        if self.engine.state.markets[market].why_stale(self.now_ms) is None:
            self.check_nothing_is_left_triggered(market, F(bid), F(bid + TICK))

    def all_quotes(self):
        for market in COINS:
            self.quote(market)

    def bad_quote(self):
        market = self.random.choice(COINS)
        bid, ask = self.random.choice([(0, 1), (5, 4), ("NaN", 1)])
        before = self.fills[market]
        self.engine.on_quote(Quote(market, self.now_ms, Decimal(bid), Decimal(ask)), self.now_ms)
        self.commit()
        assert self.fills[market] == before

    def public_trade(self):
        market = self.random.choice(COINS)
        at_ms = self.now_ms + self.random.randint(-100, 20)
        self.engine.on_print(Print(market, at_ms, self.near(self.bids[market], 0.02)), self.now_ms)

    def command(self):
        agent, choose = self.random.choice(AGENTS), self.random
        account = self.engine.state.accounts[agent]
        market = choose.choice(COINS)
        position, bid = account.positions.get(market), self.bids[market]
        size = Decimal(choose.choice([1, 3, 10, 30, 100, 100, 100, 380]))
        if position is not None:
            command = choose.choice(
                [
                    Add(position.id, size, stop=choose.choice([None, self.near(bid, 0.01)])),
                    Amend(position.id, self.near(position.stop, 0.01), self.near(bid, 0.03)),
                    Close(position.id, fraction=choose.choice([None, Decimal("0.4")])),
                ]
            )
        elif waiting := account.orders_in(market):
            command = Cancel(waiting[0].id)
        else:
            side, kind = choose.choice(["buy", "sell"]), choose.choice(["market", "market", "limit", "breakout"])
            price = None if kind == "market" else self.near(bid, 0.01)
            distance = (price or bid) * Decimal(choose.choice(["0.001", "0.02", "0.1"])) * (1 if side == "buy" else -1)
            command = Enter(
                market,
                side,
                size,
                (price or bid) - distance,
                unit=choose.choice(["qty", "risk", "risk"]),
                type=kind,
                price=price,
                target=choose.choice([None, (price or bid) + distance]),
                max_risk=choose.choice([None, Decimal(100)]),
                expires_in_ms=choose.choice([None, 2000]),
            )
        self.submit(agent, command)
        if choose.random() < 0.8:
            self.quote(market)

    def standing(self):
        self.submit(self.random.choice(AGENTS), self.random.choice([Freeze(), Resume(), Resume(), Resume()]))

    def outage(self):
        if self.random.random() < 0.5:
            self.restart()
        self.promptness = self.random.choice([1, 0.1, 0.005])
        self.now_ms += self.random.choice([11_000, 3 * MINUTE_MS, 7 * HOUR_MS])
        self.engine.tick(self.now_ms)
        self.engine.review(self.engine.exposed_agents(), self.now_ms)
        self.commit()
        self.all_quotes()

    def settle(self):
        """A settlement a little in the past, and now and then an old one over again."""
        market = self.random.choice(COINS)
        at_ms = self.engine.state.markets[market].seen_ms - self.random.choice([0, 500, 5000])
        if not any((each.market, each.at_ms) == (market, at_ms) for each in self.settlements):
            rate = Decimal(self.random.randint(-30, 30)) / 10_000
            self.settlements.append(Settlement(market, at_ms, rate, self.bids[market], "mark"))
        self.book(self.settlements[-1], self.random.choice(self.settlements))

    def book(self, *settlements):
        for settlement in settlements:
            undecided = self.engine.awaiting_bars(settlement.market, settlement.at_ms)
            with self.database.reading() as session:
                due = unfunded(session, settlement, self.engine.holdings_at(settlement.market, settlement.at_ms))
            self.engine.fund(settlement, [each for each in due if each.agent not in undecided], self.now_ms)
            self.commit()

    # Plumbing

    def near(self, price, spread):
        return max(Decimal(5), (price * Decimal(self.random.lognormvariate(0, spread))).quantize(TICK))

    def submit(self, agent, command):
        self.tickets += 1
        self.pending[self.tickets] = (command, self.now_ms)
        self.engine.submit(self.tickets, agent, command, self.now_ms)

    def recover(self):
        """Bars come at once, or later, or incomplete."""
        while self.engine.gaps:
            self.engine.resume(self.engine.gaps.pop(), self.now_ms)
        for market in COINS:
            if (span := self.engine.owed_span(market)) and self.random.random() < self.promptness:
                minutes = range(floor_ms(span[0], MINUTE_MS), span[1] + 1, MINUTE_MS)
                bars = []
                for start_ms in sorted(self.random.sample(minutes, min(len(minutes), self.random.randint(0, 3)))):
                    prices = [self.near(self.bids[market], 0.02) for _ in range(4)]
                    low, high = min(prices), max(prices)
                    bars.append(Bar(market, start_ms, start_ms + 59_999, prices[0], high, low, prices[1], TICK))
                self.engine.settle(market, span, bars, self.now_ms, lambda gap, bars=bars: bool(bars))

    def commit(self):
        changes = self.engine.drain()
        assert not changes.faults
        if not changes:
            return
        markets = [market.state() for market in self.engine.state.markets.values()]
        with self.database.writing() as session:
            self.committer.commit(session, Batch(self.now_ms, changes, markets=markets))
            for agent in changes.accounts:
                for row in rows_after(session, agent, self.audits[agent].seq, 10_000):
                    self.audit(self.audits[agent], row)
        for ticket, answer in changes.answers:
            command, arrival_ms = self.pending.pop(ticket)
            self.seen[getattr(answer, "code", type(command).__name__)] += 1
            if isinstance(answer, Outcome) and answer.order is not None and answer.order.fill is not None:
                assert answer.order.fill.at_ms > arrival_ms

    # What must hold

    def audit(self, audit, row):
        mids = {market: F(mid) for market, mid in self.engine.state.mids.items()}
        equity, stops = audit.equity(mids), {market: held.stop for market, held in audit.open.items()}
        entry = audit.read(row.text, row.hash)
        data, order = entry["data"], entry["data"].get("order", {})
        self.seen[entry["type"]] += 1
        self.seen[order.get("cancel_reason") or data.get("trade", {}).get("exit_reason")] += 1
        self.seen["unwatched"] += "unwatched" in data
        market = order.get("market") or data.get("market")
        if entry["type"] == "order.filled":
            self.fills[market] += 1
            adds_risk = order["intent"] != "exit" and order["fill"]["liquidity"] == "taker"
        elif entry["type"] == "position.amended":
            adds_risk = (stops[market] - audit.open[market].stop) * audit.open[market].qty > 0
        else:
            adds_risk = entry["type"] == "order.waiting"
        if adds_risk:
            self.check_limits(audit, market, equity, mids)

    def check_limits(self, audit, market, equity, mids):
        assert not audit.bust
        assert not audit.frozen
        assert self.now_ms >= audit.halted_until_ms
        losses, values = zip(*audit.losses_and_values(mids, {}), strict=True)
        assert market not in audit.open or audit.open[market].risk <= equity * F("0.06") + audit.slack
        assert sum(losses) <= equity * F("0.24") + audit.slack
        # A new position counts at its fill, which differs from the mid by the slippage and half the spread.
        assert sum(values) <= equity * 20 * F("1.002")
        assert len(values) <= 8

    def check_nothing_is_left_triggered(self, market, bid, ask):
        for agent, audit in self.audits.items():
            if agent in self.engine.state.markets[market].waiting:
                continue
            if (held := audit.open.get(market)) is not None:
                price = bid if held.qty > 0 else ask
                assert (price - held.stop) * held.qty > 0
                assert all((price - target) * held.qty <= 0 for target, _ in held.targets)
            for order in audit.waiting_in(market):
                beyond = ask - F(order["price"]) if order["side"] == "buy" else F(order["price"]) - bid
                assert beyond >= 0 if order["type"] == "limit" else beyond < 0

    def check_index_against_a_scan(self):
        market = self.random.choice(COINS)
        bid = self.near(self.bids[market], 0.03)
        ask, scanned = bid + TICK, []
        for agent, audit in self.audits.items():
            if (held := audit.open.get(market)) is not None:
                price = F(bid if held.qty > 0 else ask)
                passed = any((price - target) * held.qty > 0 for target, _ in held.targets)
                is_met = (price - held.stop) * held.qty <= 0 or passed
            elif waiting := audit.waiting_in(market):
                (order,) = waiting
                beyond = ask - Decimal(order["price"]) if order["side"] == "buy" else Decimal(order["price"]) - bid
                is_met = beyond < 0 if order["type"] == "limit" else beyond >= 0
            else:
                is_met = False
            scanned += [agent] * bool(is_met)
        assert self.engine.state.markets[market].triggers.met_by_quote(bid, ask) == scanned

    def check_money(self):
        mids = self.engine.state.mids
        for agent, audit in self.audits.items():
            equity = F(self.engine.state.accounts[agent].equity(mids))
            assert abs(equity - audit.equity({market: F(mid) for market, mid in mids.items()})) <= audit.slack

    def check_the_store(self):
        with self.database.reading() as session:
            for stored in all_accounts(session):
                agent, rebuilt = stored.account.id, Account(stored.account.id)
                for row in rows_after(session, agent, 0, 100_000):
                    rebuilt = apply(rebuilt, read_entry(row.text))
                assert rebuilt == stored.account == self.engine.state.accounts[agent]
                assert (stored.head.hash, stored.day) == (self.audits[agent].hash, self.engine.state.days[agent])
            for row in session.exec(select(TradeRow)):
                audit = self.audits[row.agent_id]
                held = audit.everything[f"pos_{row.agent_id}_{row.seq}"]
                assert abs(F(row.pnl) - (held.cash - held.funding)) <= audit.slack

    def check_all_funding_was_booked(self):
        for audit in self.audits.values():
            owed = {
                (held.id, each.at_ms)
                for held in audit.everything.values()
                for each in self.settlements
                if held.market == each.market and held.size_at(each.at_ms)
            }
            assert owed == audit.funded

    def run(self):
        weights = {self.command: 50, self.quote: 25, self.public_trade: 8, self.settle: 6, self.all_quotes: 3}
        weights |= {self.bad_quote: 2, self.outage: 2, self.standing: 2}
        for happening in self.random.choices(list(weights), list(weights.values()), k=STEPS):
            happening()
            self.commit()
            self.check_money()
            self.check_index_against_a_scan()
        self.promptness = 1
        self.all_quotes()
        self.book(*self.settlements)
        self.check_the_store()
        self.check_all_funding_was_booked()


def test_no_run_of_events_breaks_a_rule_or_loses_money(database):
    seen = Counter()

    @settings(max_examples=4, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
    @given(seed=st.integers(0, 2**32))
    @example(seed=1)
    @example(seed=2)
    @example(seed=3)
    @example(seed=4)
    def simulate(seed):
        World(database, seed, seen).run()

    simulate()
    # The run proves little unless it went to these places.
    expected = {
        "Add",
        "Amend",
        "Cancel",
        "stop",
        "target",
        "feed_gap",
        "expired",
        "frozen",
        "funding.booked",
        "unwatched",
    }
    expected |= {"account.halted", "stale_price", "risk_budget_exceeded", "position_risk_limit", "total_risk_limit"}
    assert expected <= {kind for kind, count in seen.items() if count}
