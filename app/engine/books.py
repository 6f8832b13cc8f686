"""Every account and market in memory, and the changes not yet handed out."""

import heapq
from collections.abc import Callable
from decimal import Decimal
from functools import partial

from msgspec import Struct

from app.engine.accounts import Account, DayStart
from app.engine.commands import Outcome
from app.engine.cycles import Cycle
from app.engine.events import Entry
from app.engine.funding import Holding
from app.engine.markets import Market
from app.engine.refusal import Refusal
from app.engine.rulebook import Rulebook
from app.engine.triggers import triggers_of
from app.engine.turn import Turn


class Changes(Struct):
    """What the engine has done since it was last asked. No answer may go out before the rest is durable."""

    entries: list[Entry] = []
    accounts: dict[int, tuple[Account, DayStart]] = {}
    holdings: list[Holding] = []
    answers: list[tuple[int, Outcome | Refusal]] = []
    faults: list[tuple[int, Exception]] = []
    cycle: Cycle | None = None
    # Set once, in the changes that complete a contest's end.
    ended_ms: int | None = None

    def __bool__(self) -> bool:
        return bool(self.accounts or self.answers or self.faults or self.cycle or self.ended_ms)


class Books:
    def __init__(self, rules: Rulebook) -> None:
        self.rules = rules
        self.now_ms = 0
        self.accounts: dict[int, Account] = {}
        self.days: dict[int, DayStart] = {}
        self.markets: dict[str, Market] = {}
        self.mids: dict[str, Decimal] = {}
        self.cycle: Cycle | None = None
        self.has_ended = False
        # Accounts that met an error in the engine. They stand still, so that one fault cannot stop the league.
        self.set_aside: set[int] = set()
        self.changes = Changes()
        self._expiries: list[tuple[int, int, str]] = []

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

    def begin(self, agent: int) -> Turn:
        return Turn(self.accounts[agent], self.days[agent], self.rules, self.markets, self.mids, self.now_ms)

    def commit(self, turn: Turn) -> None:
        account = turn.account
        if not turn.entries and turn.day is self.days[account.id]:
            return
        self.accounts[account.id] = account
        self.days[account.id] = turn.day
        for market in turn.touched:
            self._index(account, market)
        changes = self.changes
        changes.entries += turn.entries
        changes.holdings += turn.holdings
        changes.accounts[account.id] = (account, turn.day)
        if self.cycle is not None and (cycle := self.cycle.after(turn.entries)) is not self.cycle:
            self.set_cycle(cycle)

    def step(self, agent: int, action: Callable[[Turn], object], *, review: bool = True) -> None:
        """Runs an action that no one waits for, and then tests the account's standing."""
        if agent in self.set_aside:
            return
        try:
            turn = self.begin(agent)
            action(turn)
            if review:
                turn.review()
        except Exception as error:
            self.fail(agent, error)
        else:
            self.commit(turn)

    def fail(self, agent: int, error: Exception) -> None:
        self.set_aside.add(agent)
        self.changes.faults.append((agent, error))

    def expire_orders(self) -> None:
        while self._expiries and self._expiries[0][0] <= self.now_ms:
            expires_ms, agent, market = heapq.heappop(self._expiries)
            order = self.accounts[agent].orders.get(market)
            if order is not None and order.expires_ms == expires_ms:
                self.step(agent, partial(Turn.cancel, order=order, reason="expired", at_ms=expires_ms))

    def _index(self, account: Account, market: str) -> None:
        self.markets[market].triggers.put(account.id, triggers_of(account, market))
        order = account.orders.get(market)
        if order is not None and order.expires_ms is not None:
            heapq.heappush(self._expiries, (order.expires_ms, account.id, market))
