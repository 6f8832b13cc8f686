"""Each agent's commands, queued in order until they have a price: a newer book, or the cycle's price."""

from collections import deque

from msgspec import Struct
from msgspec.structs import replace

from app.engine import calendar, events, risk
from app.engine.accounts import Account, DayStart
from app.engine.commands import (
    Add,
    Amend,
    AmendOrder,
    Cancel,
    CloseAll,
    Command,
    DeleteAlert,
    Enter,
    Freeze,
    Open,
    Outcome,
    Resume,
    SetAlert,
    TradingCommand,
)
from app.engine.events import PriceKind
from app.engine.execution import alerts
from app.engine.execution.closing_all import ClosingAll
from app.engine.execution.decisions import change_standing, decide, market_of
from app.engine.markets import Market
from app.engine.money import ZERO
from app.engine.refusal import Code, Refusal
from app.engine.rulebook import Dates
from app.engine.state import EngineState
from app.engine.times import DAY_MS, NEVER_MS, floor_ms

# A command queued behind one that times out is tried a tick later, when its own wait may have run out too.
_QUEUED_GRACE_MS = 1000
_AWAITS_BARS = "what you have there waits, for five minutes at most, for the bars that were missed in an outage"

# Tuples, because a union would be built anew at each check on the order path.
_ADDING_RISK = (Enter, Add, AmendOrder)
_NEVER_FILLING = (Amend, Cancel)


class _Pending(Struct, frozen=True, gc=False):
    ticket: int
    arrival_ms: int
    command: Command
    grace_ms: int
    closing: ClosingAll | None


class CommandQueues:
    def __init__(self, state: EngineState, prices: PriceKind, is_practice: bool = False) -> None:
        self._state = state
        self._prices, self._is_practice = prices, is_practice
        self._queues: dict[int, deque[_Pending]] = {}
        # For each market, the agents whose first command waits for its book.
        self.waiting: dict[str, dict[int, None]] = {}
        self.clock_slow_until_ms = 0
        self.at_cycle_prices = state.rules.fills.price == "cycle"
        self._goes_by_time = self.at_cycle_prices or state.rules.dates != Dates()
        self._end_ms = state.rules.dates.end_ms or NEVER_MS

    def submit(self, ticket: int, agent: int, command: Command, arrival_ms: int) -> None:
        queue = self._queues.setdefault(agent, deque())
        closing = ClosingAll(command) if isinstance(command, CloseAll) else None
        queue.append(_Pending(ticket, arrival_ms, command, _QUEUED_GRACE_MS if queue else 0, closing))
        if len(queue) == 1:
            self._advance(agent)

    def release(self, market: str) -> None:
        for agent in self.waiting.pop(market, ()):
            # Closing everything waits in several markets, and may have ended through another.
            if agent in self._queues:
                self._advance(agent)

    def release_all(self) -> None:
        for market in list(self.waiting):
            self.release(market)

    def _advance(self, agent: int) -> None:
        state, queue = self._state, self._queues[agent]
        while queue:
            answer: Outcome | Refusal | None
            try:
                answer = self._attempt(agent, queue[0])
            except Refusal as refusal:
                answer = refusal.with_traceback(None)
            except Exception as error:
                state.fail(agent, error)
                answer = _set_aside()
            if answer is None:
                return
            state.changes.answers.append((queue.popleft().ticket, answer))
        del self._queues[agent]

    def _attempt(self, agent: int, pending: _Pending) -> Outcome | None:
        """The command's outcome, or None if it must wait."""
        state, command = self._state, pending.command
        if agent in state.set_aside:
            raise _set_aside()
        if agent not in state.accounts and not isinstance(command, Open):
            raise Refusal(Code.NOT_FOUND, "This agent has no account.")
        if isinstance(command, TradingCommand):
            return self._trade(agent, command, pending)
        match command:
            case CloseAll():
                return self._close_all(agent, pending)
            case SetAlert() | DeleteAlert():
                return self._change_alerts(agent, command)
            case Freeze() | Resume():
                return self._change_standing(agent, command)
            case Open():
                return self._open(agent)

    def _trade(self, agent: int, command: TradingCommand, pending: _Pending) -> Outcome | None:
        state = self._state
        if self._goes_by_time:
            calendar.check_time(command, state.rules, state.now_ms)
        market = self._market(market_of(command, state.accounts[agent]))
        if not self._has_its_price(agent, command, market, pending):
            self.waiting.setdefault(market.key, {})[agent] = None
            return None

        txn = state.begin(agent)
        txn.review()
        if txn.entries:
            # The review's events are kept even if the command is refused, and may have closed its position or order.
            state.commit(txn)
            market_of(command, txn.account)
            txn = state.begin(agent)
        cycle = state.cycle if self.at_cycle_prices and _fills(command) else None
        if self.at_cycle_prices:
            # No book was waited for, so the market's time may be well before the command's.
            market.time_ms = max(market.time_ms, state.now_ms, cycle.priced_ms(market.key) if cycle else 0)
        outcome = decide(txn, command, market, cycle)
        if command.dry_run:
            return replace(outcome, seq=state.accounts[agent].seq)
        state.commit(txn)
        return outcome

    def _close_all(self, agent: int, pending: _Pending) -> Outcome | None:
        state, closing = self._state, pending.closing
        assert closing is not None
        if not closing.done:
            calendar.check_time(pending.command, state.rules, state.now_ms)
        had_begun, must_wait = bool(closing.done), False
        for identifier, key, part in closing.parts(state.accounts[agent]):
            answer: Outcome | Refusal | None
            try:
                answer = self._trade(agent, part, pending)
            except Refusal as refusal:
                answer = refusal
            if answer is None:
                must_wait = True
            else:
                closing.note(identifier, key, answer)
        if must_wait and closing.done and not had_begun:
            state.changes.begun.append(pending.ticket)
        return None if must_wait else closing.outcome(state.accounts[agent])

    def _change_alerts(self, agent: int, command: SetAlert | DeleteAlert) -> Outcome:
        state = self._state
        calendar.check_time(command, state.rules, state.now_ms)
        txn = state.begin(agent)
        if isinstance(command, DeleteAlert):
            alert = alerts.delete_alert(txn, command)
        else:
            alert = alerts.set_alert(txn, command, self._market(command.market))
        state.commit(txn)
        return Outcome(txn.account.seq, alert=alert)

    def _change_standing(self, agent: int, command: Freeze | Resume) -> Outcome:
        state = self._state
        if state.now_ms >= self._end_ms:
            return Outcome(state.accounts[agent].seq)
        txn = state.begin(agent)
        outcome = change_standing(txn, command)
        state.commit(txn)
        return outcome

    def _market(self, key: str) -> Market:
        if (market := self._state.markets.get(key)) is None:
            raise Refusal(Code.UNKNOWN_MARKET, "That market is not listed.", field="symbol")
        return market

    def _has_its_price(self, agent: int, command: TradingCommand, market: Market, pending: _Pending) -> bool:
        state, arrival_ms = self._state, pending.arrival_ms
        now_ms, wait_ms = state.now_ms, state.rules.freshness.book_wait_ms
        adds_risk = isinstance(command, _ADDING_RISK)
        awaits_bars = agent in market.waiting
        is_recovering = awaits_bars or market.held is not None
        cause = market.why_stale(now_ms) or (_AWAITS_BARS if awaits_bars else None)
        reopens_ms = None if cause is None else market.closed_until_ms(now_ms)
        if reopens_ms is not None and not _fills(command):
            if market.fault is None and not is_recovering:
                return True
            reopens_ms = None
        if self.at_cycle_prices:
            is_priced = not _fills(command) or state.cycle_price(market.key, now_ms) is not None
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
            risk.check_standing(state.accounts[agent], now_ms)
        if reopens_ms is not None:
            raise calendar.market_closed(market, reopens_ms, state.rules)
        raise Refusal(
            Code.STALE_PRICE,
            f"{market.instrument.symbol} on {market.instrument.venue} has no fresh price: {cause}. Nothing changed.",
            hint="Send the command again in a few seconds.",
            retry_after_s=2,
        )

    def _open(self, agent: int) -> Outcome:
        state = self._state
        if agent not in state.accounts:
            capital, today_ms = state.rules.capital, floor_ms(state.now_ms, DAY_MS)
            state.restore(Account(agent), DayStart(today_ms, ZERO))
            txn = state.begin(agent)
            txn.day = DayStart(today_ms, capital)
            txn.emit(events.AccountOpened(capital, state.rules.edition, self._prices, self._is_practice), state.now_ms)
            state.commit(txn)
        return Outcome(state.accounts[agent].seq)


def _fills(command: TradingCommand) -> bool:
    return not isinstance(command, _NEVER_FILLING)


def _set_aside() -> Refusal:
    return Refusal(
        Code.UNAVAILABLE,
        "This account met an error in the engine and stands still until the operator has looked at it.",
        retry_after_s=60,
    )
