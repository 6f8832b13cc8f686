"""Commands waiting for their price, each agent's in order: a book stamped after their arrival, or the cycle's."""

from collections import deque

from msgspec import Struct

from app.engine import calendar, events, risk
from app.engine.accounts import Account, DayStart
from app.engine.books import Books
from app.engine.commands import Add, Amend, Cancel, Command, Enter, Freeze, Open, Outcome, Resume, TradingCommand
from app.engine.decisions import change_standing, decide, market_of
from app.engine.events import PriceKind
from app.engine.markets import Market
from app.engine.money import ZERO
from app.engine.refusal import Code, Refusal
from app.engine.rulebook import Dates
from app.engine.times import DAY_MS, NEVER_MS, floor_ms

# A command behind one that waits in vain gets its turn only at the tick after that wait, when its own may be over too.
_QUEUED_GRACE_MS = 1000
_AWAITS_BARS = "what you have there waits, for five minutes at most, for the bars that were missed in an outage"


class _Pending(Struct, frozen=True, gc=False):
    ticket: int
    arrival_ms: int
    command: Command
    grace_ms: int


class CommandQueues:
    def __init__(self, books: Books, prices: PriceKind) -> None:
        self._books = books
        self._prices = prices
        self._queues: dict[int, deque[_Pending]] = {}
        # For each market, the agents whose first command waits for its book.
        self.waiting: dict[str, dict[int, None]] = {}
        self.clock_slow_until_ms = 0
        self.at_cycle_prices = books.rules.fills.price == "cycle"
        self._goes_by_time = self.at_cycle_prices or books.rules.dates != Dates()
        self._end_ms = books.rules.dates.end_ms or NEVER_MS

    def submit(self, ticket: int, agent: int, command: Command, arrival_ms: int) -> None:
        queue = self._queues.setdefault(agent, deque())
        queue.append(_Pending(ticket, arrival_ms, command, _QUEUED_GRACE_MS if queue else 0))
        if len(queue) == 1:
            self._advance(agent)

    def release(self, market: str) -> None:
        for agent in self.waiting.pop(market, ()):
            self._advance(agent)

    def release_all(self) -> None:
        for market in list(self.waiting):
            self.release(market)

    def _advance(self, agent: int) -> None:
        books, queue = self._books, self._queues[agent]
        while queue:
            answer: Outcome | Refusal | None
            try:
                answer = self._attempt(agent, queue[0])
            except Refusal as refusal:
                answer = refusal.with_traceback(None)
            except Exception as error:
                books.fail(agent, error)
                answer = _set_aside()
            if answer is None:
                return
            books.changes.answers.append((queue.popleft().ticket, answer))
        del self._queues[agent]

    def _attempt(self, agent: int, pending: _Pending) -> Outcome | None:
        """The command's outcome, or None if it must wait."""
        books, command = self._books, pending.command
        if agent in books.set_aside:
            raise _set_aside()
        if isinstance(command, Open):
            return self._open(agent)
        if agent not in books.accounts:
            raise Refusal(Code.NOT_FOUND, "This agent has no account.")
        if isinstance(command, Freeze | Resume):
            if books.now_ms >= self._end_ms:
                return Outcome(books.accounts[agent].seq)
            turn = books.begin(agent)
            outcome = change_standing(turn, command)
            books.commit(turn)
            return outcome

        if self._goes_by_time:
            calendar.check_time(command, books.rules, books.now_ms)
        market = books.markets.get(market_of(command, books.accounts[agent]))
        if market is None:
            raise Refusal(Code.UNKNOWN_MARKET, "That market is not listed.", field="symbol")
        if not self._has_its_price(agent, command, market, pending):
            self.waiting.setdefault(market.key, {})[agent] = None
            return None

        turn = books.begin(agent)
        turn.review()
        if turn.entries:
            # What the review found stands even if the command is refused, and may have closed what it names.
            books.commit(turn)
            market_of(command, turn.account)
            turn = books.begin(agent)
        cycle = books.cycle if self.at_cycle_prices and _fills(command) else None
        if self.at_cycle_prices:
            # No book was waited for, so the market's time may be well before the command's.
            market.time_ms = max(market.time_ms, books.now_ms, cycle.priced_ms(market.key) if cycle else 0)
        outcome = decide(turn, command, market, cycle)
        if isinstance(command, Enter) and command.dry_run:
            return Outcome(books.accounts[agent].seq, outcome.order, outcome.position, mid=outcome.mid)
        books.commit(turn)
        return outcome

    def _has_its_price(self, agent: int, command: TradingCommand, market: Market, pending: _Pending) -> bool:
        books, arrival_ms = self._books, pending.arrival_ms
        now_ms, wait_ms = books.now_ms, books.rules.freshness.book_wait_ms
        adds_risk = isinstance(command, Enter | Add)
        awaits_bars = agent in market.waiting
        is_recovering = awaits_bars or market.held is not None
        cause = market.why_stale(now_ms) or (_AWAITS_BARS if awaits_bars else None)
        reopens_ms = None if cause is None else market.closed_until_ms(now_ms)
        if reopens_ms is not None and not _fills(command):
            if market.fault is None and not is_recovering:
                return True
            reopens_ms = None
        if self.at_cycle_prices:
            is_priced = not _fills(command) or books.cycle_price(market.key, now_ms) is not None
        else:
            is_priced = market.fresh_ms > arrival_ms
        if adds_risk and now_ms < self.clock_slow_until_ms:
            cause = "the league's clock is behind the venue's, so entries are paused"
        elif cause is None and is_priced and now_ms - arrival_ms <= wait_ms + pending.grace_ms:
            return True
        elif reopens_ms is None and (cause is None or is_recovering):
            if now_ms - arrival_ms < wait_ms:
                return False
            late = "this cycle's prices were not fixed" if self.at_cycle_prices else "its book sent nothing new"
            cause = cause or f"{late} within {wait_ms / 1000:g} s of your command"
        if adds_risk:
            risk.check_standing(books.accounts[agent], now_ms)
        if reopens_ms is not None:
            raise calendar.market_closed(market, reopens_ms, books.rules)
        raise Refusal(
            Code.STALE_PRICE,
            f"{market.instrument.symbol} on {market.instrument.venue} has no fresh price: {cause}. Nothing changed.",
            hint="Send the command again in a few seconds.",
            retry_after_s=2,
        )

    def _open(self, agent: int) -> Outcome:
        books = self._books
        if agent not in books.accounts:
            capital, today_ms = books.rules.capital, floor_ms(books.now_ms, DAY_MS)
            books.restore(Account(agent), DayStart(today_ms, ZERO))
            turn = books.begin(agent)
            turn.day = DayStart(today_ms, capital)
            turn.emit(events.AccountOpened(capital, books.rules.edition, self._prices), books.now_ms)
            books.commit(turn)
        return Outcome(books.accounts[agent].seq)


def _fills(command: TradingCommand) -> bool:
    return not isinstance(command, Amend | Cancel)


def _set_aside() -> Refusal:
    return Refusal(
        Code.UNAVAILABLE,
        "This account met an error in the engine and stands still until the operator has looked at it.",
        retry_after_s=60,
    )
