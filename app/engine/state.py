"""The engine's in-memory accounts and markets, and the changes that have not been drained yet."""

from collections.abc import Callable
from decimal import Decimal
from functools import partial

from msgspec import Struct
from sortedcontainers import SortedList

from app.engine.accounts import Account, DayStart, Mids
from app.engine.commands import Outcome
from app.engine.cycles import Cycle
from app.engine.debts import Debt, DebtState, Gap
from app.engine.events import LedgerEntry
from app.engine.funding import Holding
from app.engine.markets import Market
from app.engine.refusal import Refusal
from app.engine.rulebook import Rulebook
from app.engine.transaction import AccountTransaction
from app.engine.triggers.index import triggers_of
from app.engine.triggers.trails import caught_up

# When, whose, in which market, and the order's id.
_Expiry = tuple[int, int, str, str]


class Changes(Struct):
    """What the engine has done since the last `drain`. Commit the rest before sending any of the `answers`."""

    entries: list[LedgerEntry] = []
    accounts: dict[int, tuple[Account, DayStart]] = {}
    holdings: list[Holding] = []
    answers: list[tuple[int, Outcome | Refusal]] = []
    faults: list[tuple[int, Exception]] = []
    # The full list of debts of each market in which they changed.
    debts: dict[str, list[DebtState]] = {}
    cycle: Cycle | None = None
    # Set once, in the changes that complete a contest's end.
    ended_ms: int | None = None
    # The tickets of commands that have begun to take effect, and are answered later.
    begun: list[int] = []

    def __bool__(self) -> bool:
        return bool(self.accounts or self.answers or self.faults or self.debts or self.cycle or self.ended_ms)


class EngineState:
    def __init__(self, rules: Rulebook) -> None:
        self.rules = rules
        self.now_ms = 0
        self.accounts: dict[int, Account] = {}
        self.days: dict[int, DayStart] = {}
        self.markets: dict[str, Market] = {}
        self.mids: dict[str, Decimal] = {}
        self.cycle: Cycle | None = None
        self.has_ended = False
        # Accounts that raised an error in the engine. They are suspended, so that one fault cannot stop the league.
        self.set_aside: set[int] = set()
        self.changes = Changes()
        self._markets_waited_in: set[str] = set()
        self._expiries: SortedList[_Expiry] = SortedList()
        self._expiries_in: dict[tuple[int, str], list[_Expiry]] = {}

    def restore(self, account: Account, day: DayStart) -> None:
        for key, position in account.positions.items():
            if bests := self.markets[key].restored_bests.get(account.id):
                account = account.with_position(caught_up(position, bests))
                self.changes.accounts[account.id] = (account, day)
        self.accounts[account.id] = account
        self.days[account.id] = day
        watched = {alert.market for alert in account.alerts.values()}
        for key in watched.union(account.positions, (order.market for order in account.orders.values())):
            self._index(account, key)
        for key, position in account.positions.items():
            # A fill at a cycle's price can be later than its market's last stored quote.
            self.markets[key].time_ms = max(self.markets[key].time_ms, position.sized_ms)

    def is_cycle_fixed(self, now_ms: int) -> bool:
        return self.cycle is not None and now_ms < self.cycle.start_ms + self.rules.cycle_ms

    def set_cycle(self, cycle: Cycle) -> None:
        self.cycle = self.changes.cycle = cycle

    def cycle_price(self, key: str, now_ms: int) -> Decimal | None:
        return self.cycle.prices.get(key) if self.cycle is not None and self.is_cycle_fixed(now_ms) else None

    def current(self, agent: int) -> Account:
        """The account with its trailing stops where live quotes have moved them. In `accounts` they may lag."""
        account = self.accounts[agent]
        for key, position in account.positions.items():
            if position.plan.trail is not None and (bests := self.markets[key].triggers.bests(agent)):
                account = account.with_position(caught_up(position, bests))
        return account

    def begin(self, agent: int) -> AccountTransaction:
        return AccountTransaction(
            self.current(agent), self.days[agent], self.rules, self.markets, self._mids_for(agent), self.now_ms
        )

    def equity(self, agent: int) -> Decimal:
        return self.accounts[agent].equity(self._mids_for(agent))

    def commit(self, txn: AccountTransaction) -> None:
        account = txn.account
        if not txn.entries and not txn.touched and txn.day is self.days[account.id]:
            return
        self.accounts[account.id] = account
        self.days[account.id] = txn.day
        for market in txn.touched:
            self._index(account, market)
        changes = self.changes
        changes.entries += txn.entries
        changes.holdings += txn.holdings
        changes.accounts[account.id] = (account, txn.day)
        if self.cycle is not None and (cycle := self.cycle.after(txn.entries)) is not self.cycle:
            self.set_cycle(cycle)

    def step(self, agent: int, action: Callable[[AccountTransaction], object], *, review: bool = True) -> None:
        """Runs an action that is not a command in a transaction of its own, and then reviews the account."""
        if agent in self.set_aside:
            return
        try:
            txn = self.begin(agent)
            action(txn)
            if review:
                txn.review()
        except Exception as error:
            self.fail(agent, error)
        else:
            self.commit(txn)

    def review(self, agent: int) -> None:
        self.step(agent, lambda txn: None)

    def fail(self, agent: int, error: Exception) -> None:
        """Suspends the account. Its markets get a gap from now on, so that a restart replays what it missed."""
        self.set_aside.add(agent)
        self.changes.faults.append((agent, error))
        for market in self.markets.values():
            if agent in market.triggers.by_agent:
                market.deferred_debts += [debt.split_off(agent) for debt in market.debts if agent in debt.agents]
                gap = Gap(market.key, market.seen_ms, market.seen_ms)
                market.deferred_debts.append(Debt(gap, self.mids[market.key], {agent}))
                self.note_debts(market)
                self._reindex_trail(agent, market.key)

    def note_debts(self, market: Market) -> None:
        """Call it after any change to a market's debts."""
        waited, market.waiting = market.waiting, set().union(*(debt.waiting for debt in market.debts))
        for agent in waited ^ market.waiting:
            self._reindex_trail(agent, market.key)
        (self._markets_waited_in.add if market.waiting else self._markets_waited_in.discard)(market.key)
        self.changes.debts[market.key] = [debt.state() for debt in (*market.debts, *market.deferred_debts)]

    def expire_orders(self) -> None:
        if not self._expiries or self._expiries[0][0] > self.now_ms:
            return
        for expires_ms, agent, market, order_id in list(self._expiries.irange(maximum=(self.now_ms + 1, 0, "", ""))):
            # An account that waits for missed bars keeps its order: the replay may fill it before its expiry.
            if (order := self.accounts[agent].orders.get(order_id)) and agent not in self.markets[market].waiting:
                self.step(agent, partial(AccountTransaction.cancel, order=order, reason="expired", at_ms=expires_ms))

    def _mids_for(self, agent: int) -> Mids:
        """A position that waits for missed bars may already be closed, so it is not valued at the live price."""
        if not self._markets_waited_in:
            return self.mids
        earlier = {
            key: next(debt.mid for debt in self.markets[key].debts if agent in debt.waiting)
            for key in self.accounts[agent].positions
            if key in self._markets_waited_in and any(agent in debt.waiting for debt in self.markets[key].debts)
        }
        return self.mids | earlier if earlier else self.mids

    def _reindex_trail(self, agent: int, key: str) -> None:
        """An account that waits for missed bars must not follow live quotes: they are replayed after the bars."""
        position = self.accounts[agent].positions.get(key)
        if position is not None and position.plan.trail is not None:
            self.accounts[agent] = account = self.current(agent)
            self.changes.accounts[agent] = (account, self.days[agent])
            self._index(account, key)

    def _index(self, account: Account, key: str) -> None:
        agent, market, position = account.id, self.markets[key], account.positions.get(key)
        has_started = position is not None and position.plan.trail is not None and position.plan.trail.best is not None
        follows_live = has_started and agent not in market.waiting and agent not in self.set_aside
        market.triggers.put(agent, triggers_of(account, key, with_trail=not follows_live))
        market.triggers.put_trail(agent, position if follows_live else None)
        for expiry in self._expiries_in.pop((agent, key), ()):
            self._expiries.remove(expiry)
        for order in account.orders.values():
            if order.market == key and order.expires_ms is not None:
                expiry = (order.expires_ms, agent, key, order.id)
                self._expiries_in.setdefault((agent, key), []).append(expiry)
                self._expiries.add(expiry)
