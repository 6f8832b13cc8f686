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
from app.engine.triggers import triggers_of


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
        self._expiries: SortedList[tuple[int, int, str]] = SortedList()
        self._expiry_of: dict[tuple[int, str], int] = {}

    def restore(self, account: Account, day: DayStart) -> None:
        self.accounts[account.id] = account
        self.days[account.id] = day
        for market in (*account.positions, *account.orders):
            self._index(account, market)
        for key, position in account.positions.items():
            # A fill at a cycle's price can be later than its market's last stored quote.
            self.markets[key].time_ms = max(self.markets[key].time_ms, position.sized_ms)

    def is_cycle_fixed(self, now_ms: int) -> bool:
        return self.cycle is not None and now_ms < self.cycle.start_ms + self.rules.cycle_ms

    def set_cycle(self, cycle: Cycle) -> None:
        self.cycle = self.changes.cycle = cycle

    def cycle_price(self, key: str, now_ms: int) -> Decimal | None:
        return self.cycle.prices.get(key) if self.cycle is not None and self.is_cycle_fixed(now_ms) else None

    def begin(self, agent: int) -> AccountTransaction:
        return AccountTransaction(
            self.accounts[agent], self.days[agent], self.rules, self.markets, self._mids_for(agent), self.now_ms
        )

    def equity(self, agent: int) -> Decimal:
        return self.accounts[agent].equity(self._mids_for(agent))

    def commit(self, txn: AccountTransaction) -> None:
        account = txn.account
        if not txn.entries and txn.day is self.days[account.id]:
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

    def note_debts(self, market: Market) -> None:
        """Call it after any change to a market's debts."""
        market.waiting = set().union(*(debt.waiting for debt in market.debts))
        (self._markets_waited_in.add if market.waiting else self._markets_waited_in.discard)(market.key)
        self.changes.debts[market.key] = [debt.state() for debt in (*market.debts, *market.deferred_debts)]

    def expire_orders(self) -> None:
        if not self._expiries or self._expiries[0][0] > self.now_ms:
            return
        for expires_ms, agent, market in list(self._expiries.irange(maximum=(self.now_ms + 1, 0, ""))):
            # An account that waits for missed bars keeps its order: the replay may fill it before its expiry.
            if (order := self.accounts[agent].orders.get(market)) and agent not in self.markets[market].waiting:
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

    def _index(self, account: Account, market: str) -> None:
        self.markets[market].triggers.put(account.id, triggers_of(account, market))
        if (former_ms := self._expiry_of.pop((account.id, market), None)) is not None:
            self._expiries.remove((former_ms, account.id, market))
        if (order := account.orders.get(market)) is not None and order.expires_ms is not None:
            self._expiry_of[account.id, market] = order.expires_ms
            self._expiries.add((order.expires_ms, account.id, market))
