"""Commands waiting for a book that the venue stamped after their arrival, each agent's in order."""

from collections import deque

from msgspec import Struct

from app.engine import events, risk
from app.engine.accounts import Account, DayStart
from app.engine.books import Books
from app.engine.commands import Add, Command, Enter, Freeze, Open, Outcome, Resume, TradingCommand
from app.engine.decisions import change_standing, decide, market_of
from app.engine.events import PriceKind
from app.engine.markets import Market
from app.engine.money import ZERO
from app.engine.refusal import Code, Refusal
from app.engine.times import DAY_MS, floor_ms


class _Pending(Struct, frozen=True, gc=False):
    ticket: int
    arrival_ms: int
    command: Command


class CommandQueues:
    def __init__(self, books: Books, prices: PriceKind) -> None:
        self._books = books
        self._prices = prices
        self._queues: dict[int, deque[_Pending]] = {}
        # For each market, the agents whose first command waits for its book.
        self.waiting: dict[str, dict[int, None]] = {}
        self.clock_slow_until_ms = 0

    def submit(self, ticket: int, agent: int, command: Command, arrival_ms: int) -> None:
        queue = self._queues.setdefault(agent, deque())
        queue.append(_Pending(ticket, arrival_ms, command))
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
            turn = books.begin(agent)
            outcome = change_standing(turn, command)
            books.commit(turn)
            return outcome

        market = books.markets.get(market_of(command, books.accounts[agent]))
        if market is None:
            raise Refusal(Code.UNKNOWN_MARKET, "That market is not listed.", field="symbol")
        if not self._has_fresh_book(agent, command, market, pending.arrival_ms):
            self.waiting.setdefault(market.key, {})[agent] = None
            return None

        turn = books.begin(agent)
        turn.review()
        if turn.entries:
            # What the review found stands even if the command is refused, and may have closed what it names.
            books.commit(turn)
            market_of(command, turn.account)
            turn = books.begin(agent)
        outcome = decide(turn, command, market)
        if isinstance(command, Enter) and command.dry_run:
            return Outcome(books.accounts[agent].seq, outcome.order, outcome.position, mid=outcome.mid)
        books.commit(turn)
        return outcome

    def _has_fresh_book(self, agent: int, command: TradingCommand, market: Market, arrival_ms: int) -> bool:
        books = self._books
        now_ms, wait_ms = books.now_ms, books.rules.freshness.book_wait_ms
        adds_risk = isinstance(command, Enter | Add)
        cause = market.why_stale(now_ms)
        if adds_risk and now_ms < self.clock_slow_until_ms:
            cause = "the league's clock is behind the venue's, so entries are paused"
        elif cause is None and market.fresh_ms > arrival_ms and now_ms - arrival_ms <= wait_ms:
            return True
        elif cause is None or market.held is not None:
            if now_ms - arrival_ms < wait_ms:
                return False
            cause = cause or f"its book sent nothing new within {wait_ms / 1000:g} s of your command"
        if adds_risk:
            risk.check_standing(books.accounts[agent], now_ms)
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


def _set_aside() -> Refusal:
    return Refusal(
        Code.UNAVAILABLE,
        "This account met an error in the engine and stands still until the operator has looked at it.",
        retry_after_s=60,
    )
