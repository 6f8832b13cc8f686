"""The single writer: it feeds commands to the engine, commits the results in batches, and only then replies."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from itertools import count

from msgspec.structs import replace

from app.clock import Clock
from app.engine.commands import Open, Outcome
from app.engine.engine import Engine
from app.engine.markets import Market, SavedMarket
from app.engine.refusal import Code, Refusal
from app.engine.state import Changes
from app.runtime.command_gateway import (
    MOST_PENDING,
    CommitListener,
    announce,
    outcome_unknown,
    patience_ms,
    unavailable,
    why_overloaded,
)
from app.runtime.loading import NO_TICKET, load_engine
from app.runtime.metrics import Metrics
from app.runtime.write_health import WriteHealth
from app.store.commit import Batch, Committer
from app.store.db.database import Database, StoreError
from app.store.db.ownership import Deposed
from app.store.idempotency import AgentKey, Receipt, Submission, find_receipts
from app.store.identity import Identity

log = logging.getLogger(__name__)

MOST_PENDING_PER_AGENT = 64

# How far a market's stored state may lag. A restart replays bars from there, and replaying a little more is harmless.
_MARKET_SAVE_MS = 1000
_RELOAD_PAUSE_S = 0.5
# A burst is cut into parts, so that one part commits while another is answered, and quotes are read between them.
_ADMITTED_AT_ONCE = 256


class _Ticket:
    __slots__ = ("answer", "arrival_ms", "number", "submission")

    def __init__(self, number: int, submission: Submission, arrival_ms: int) -> None:
        self.number = number
        self.submission = submission
        self.arrival_ms = arrival_ms
        self.answer: asyncio.Future[Receipt | Refusal] = asyncio.get_running_loop().create_future()


class Writer:
    """After calling `engine` directly, call `wake`. A failed commit replaces `engine` with a reloaded one."""

    def __init__(self, database: Database, identity: Identity, clock: Clock) -> None:
        self.engine = Engine(identity.rules, identity.prices.kind)
        self.is_loaded = False
        self.epoch = 0
        self.health = WriteHealth(database)
        self.on_loaded: list[Callable[[], None]] = []
        self.on_changes: list[Callable[[Changes], None]] = []
        self._database = database
        self._identity = identity
        self._clock = clock
        self._patience_ms = patience_ms(identity.rules)
        self._is_running = False
        self._committer = Committer(0, {})
        self._listeners: list[CommitListener] = []
        self._numbers = count(1)
        self._tickets: dict[int, _Ticket] = {}
        self._pending_by_agent: dict[int, int] = {}
        self._in_flight: dict[AgentKey, asyncio.Event | None] = {}
        self._repeats: Counter[int] = Counter()
        self._repeats_in_all = 0
        self._arrivals: list[_Ticket] = []
        self._admitting: asyncio.Task[None] | None = None
        self._saved_markets: dict[str, SavedMarket] = {}
        self._flushes: list[asyncio.Future[bool]] = []
        self._work = asyncio.Event()
        self.metrics = Metrics(lambda: len(self._tickets), lambda: len(self.engine.state.set_aside))

    # CommandGateway

    def why_closed(self) -> str | None:
        if not self.is_loaded:
            return "the engine is loading its accounts" if self._is_running else "this engine is standing by"
        return why_overloaded(len(self._tickets), self.metrics)

    def subscribe(self, listener: CommitListener) -> None:
        self._listeners.append(listener)

    async def execute(self, submission: Submission) -> Receipt:
        key = None if submission.id_digest is None else (submission.agent, submission.id_digest)
        # A retry waits for the original. It then finds the receipt or, if the original was refused, runs afresh.
        if key in self._in_flight:
            await self._wait_for_original(key)
        self._check_room(submission.agent)
        ticket = _Ticket(next(self._numbers), submission, self._clock.now_ms())
        self._tickets[ticket.number] = ticket
        self._pending_by_agent[submission.agent] = self._pending_by_agent.get(submission.agent, 0) + 1
        if key is not None:
            self._in_flight[key] = None
        if key is None and self._admitting is None:
            self._submit(ticket, ticket.arrival_ms)
        else:
            self._arrivals.append(ticket)
            if self._admitting is None:
                self._admitting = asyncio.create_task(self._admit_arrivals())
        answer = await ticket.answer
        if isinstance(answer, Refusal):
            raise answer
        return answer

    # Running

    async def start(self, epoch: int) -> None:
        self.epoch = epoch
        await self._load()

    async def run(self) -> None:
        """Commits until cancelled, one batch in flight. Raises `Deposed` if another engine has taken over."""
        self._is_running = True
        try:
            while True:
                await self._work.wait()
                self._work.clear()
                flushes = len(self._flushes)
                try:
                    await self._commit()
                except Deposed:
                    raise
                except Exception as error:
                    self.metrics.commit_failures.inc()
                    self.health.note_failure()
                    log.error("A commit failed; reloading: %s", error, exc_info=not isinstance(error, StoreError))
                    self._abandon()
                    await self._reload()
                else:
                    self._end_flushes(flushes, durable=True)
        finally:
            self._is_running = False
            self._abandon()

    def wake(self) -> None:
        if self.engine.state.changes:
            self._work.set()

    async def flush(self) -> bool:
        """Waits until all that the engine has done so far is durable. False means that it was lost to a reload."""
        if not self.is_loaded:
            return False
        done: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._flushes.append(done)
        self._work.set()
        return await done

    def tick(self) -> None:
        now_ms = self._clock.now_ms()
        if self.is_loaded:
            self.engine.tick(now_ms)
            self._work.set()
        for ticket in self._tickets.values():
            if now_ms - ticket.arrival_ms < self._patience_ms:
                break
            if not ticket.answer.done():
                ticket.answer.set_result(outcome_unknown())

    # Admission

    async def _wait_for_original(self, key: AgentKey) -> None:
        agent = key[0]
        if self._repeats[agent] >= MOST_PENDING_PER_AGENT or self._repeats_in_all >= MOST_PENDING:
            raise outcome_unknown()
        self._repeats[agent] += 1
        self._repeats_in_all += 1
        try:
            async with asyncio.timeout(self._patience_ms / 1000):
                while key in self._in_flight:
                    finished = self._in_flight[key] = self._in_flight[key] or asyncio.Event()
                    await finished.wait()
        except TimeoutError:
            raise outcome_unknown() from None
        finally:
            self._repeats_in_all -= 1
            if left := self._repeats.pop(agent) - 1:
                self._repeats[agent] = left

    def _check_room(self, agent: int) -> None:
        if (cause := self.why_closed()) is not None:
            raise unavailable(cause)
        if self._pending_by_agent.get(agent, 0) >= MOST_PENDING_PER_AGENT:
            raise unavailable(f"you already have {MOST_PENDING_PER_AGENT} commands waiting")

    async def _admit_arrivals(self) -> None:
        """Looks up new commands' receipts in one query. Commands with no id queue too, to keep the order."""
        try:
            while self._arrivals:
                arrivals, self._arrivals = self._arrivals[:_ADMITTED_AT_ONCE], self._arrivals[_ADMITTED_AT_ONCE:]
                keys = [
                    (each.submission.agent, each.submission.id_digest) for each in arrivals if each.submission.id_digest
                ]
                try:
                    receipts = await self._database.order_path.read_raw(find_receipts, keys) if keys else {}
                except Exception as error:
                    log.warning("Receipts could not be read: %s", error)
                    for ticket in arrivals:
                        self._answer(ticket.number, unavailable("the database did not answer"))
                    continue
                now_ms = self._clock.now_ms()
                for ticket in arrivals:
                    receipt = receipts.get((ticket.submission.agent, ticket.submission.id_digest or ""))
                    if receipt is not None:
                        self._answer(ticket.number, repeat_of(receipt, ticket.submission))
                    elif ticket.number in self._tickets:
                        self._submit(ticket, now_ms)
        finally:
            self._admitting = None

    def _submit(self, ticket: _Ticket, now_ms: int) -> None:
        if ticket.submission.agent not in self.engine.state.accounts:
            # Joining takes two commits, and Redis or overload stopped the second, which opens the account.
            self.engine.submit(NO_TICKET, ticket.submission.agent, Open(), now_ms)
        self.engine.submit(ticket.number, ticket.submission.agent, ticket.submission.command, ticket.arrival_ms, now_ms)
        self.wake()

    def _answer(self, number: int, answer: Receipt | Refusal) -> None:
        if (ticket := self._tickets.pop(number, None)) is None:
            return
        submission = ticket.submission
        if (left := self._pending_by_agent.pop(submission.agent) - 1) > 0:
            self._pending_by_agent[submission.agent] = left
        if submission.id_digest is not None and (
            finished := self._in_flight.pop((submission.agent, submission.id_digest))
        ):
            finished.set()
        if not ticket.answer.done():
            ticket.answer.set_result(answer)

    # Committing

    async def _commit(self) -> None:
        changes, now_ms = self.engine.drain(), self._clock.now_ms()
        known = self.engine.state.markets.values()
        markets = [market.state() for market in known if changes.ended_ms or self._needs_saving(market)]
        for agent, error in changes.faults:
            log.error("Account %d is set aside until a restart, after an error in the engine", agent, exc_info=error)
        for observer in self.on_changes:
            observer(changes)
        accepted: dict[int, tuple[Submission, Outcome]] = {}
        for number, answer in changes.answers:
            if (ticket := self._tickets.get(number)) is not None:
                self.metrics.order_wait.observe((now_ms - ticket.arrival_ms) / 1000)
                if isinstance(answer, Outcome):
                    accepted[number] = (ticket.submission, answer)
        if changes.accounts or accepted or markets or changes.debts or changes.cycle or changes.ended_ms:
            begun = [self._tickets[number].submission for number in changes.begun if number in self._tickets]
            batch = Batch(now_ms, changes, list(accepted.values()), markets, begun)
            with self.metrics.commit_time.time():
                receipts = await self._database.commit(self._committer.commit, batch)
            self.health.note_commit()
            self.metrics.ledger_entries.inc(len(changes.entries))
            self._saved_markets.update((state.instrument.market, state) for state in markets)
            for number, receipt in zip(accepted, receipts, strict=True):
                self._answer(number, receipt)
        # A refusal waits for the commit too, because its cause may be an event in this batch.
        for number, answer in changes.answers:
            if isinstance(answer, Refusal):
                self._answer(number, answer)
        if changes.entries:
            announce(self._listeners, {entry.agent: entry.seq for entry in changes.entries})

    def _needs_saving(self, market: Market) -> bool:
        saved = self._saved_markets.get(market.key)
        return (
            saved is None
            # Compared in whole periods, so that all markets fall due together and share a commit.
            or market.seen_ms // _MARKET_SAVE_MS != saved.seen_ms // _MARKET_SAVE_MS
            or market.split_ms != saved.split_ms
            or market.listed != saved.listed
            or market.instrument is not saved.instrument
            or market.triggers.peaks() is not saved.peaks
        )

    def _end_flushes(self, how_many: int, *, durable: bool) -> None:
        ended, self._flushes = self._flushes[:how_many], self._flushes[how_many:]
        for done in ended:
            if not done.done():
                done.set_result(durable)

    def _abandon(self) -> None:
        """Discards the engine and fails pending commands, since its memory may be ahead of the database."""
        self.is_loaded = False
        self._end_flushes(len(self._flushes), durable=False)
        for number in list(self._tickets):
            self._answer(number, outcome_unknown())

    async def _reload(self) -> None:
        while not self.is_loaded:
            await asyncio.sleep(_RELOAD_PAUSE_S)
            with suppress(StoreError):
                await self.health.probe()
                await self._load()
        log.warning("The engine has reloaded and is trading again")

    async def _load(self) -> None:
        self.engine, self._committer = await self._database.commit(
            load_engine, self._identity, self.epoch, self._clock.now_ms()
        )
        # A stored market's peaks have moved into the accounts, and both are written again in the first batch.
        markets = self.engine.state.markets.items()
        self._saved_markets = {key: market.state() for key, market in markets if not market.restored_bests}
        self.is_loaded = True
        for callback in self.on_loaded:
            callback()
        self.wake()


def repeat_of(receipt: Receipt, submission: Submission) -> Receipt | Refusal:
    return replace(receipt, replayed=True) if receipt.fingerprint == submission.fingerprint else reused_id()


def reused_id() -> Refusal:
    return Refusal(
        Code.IDEMPOTENCY_CONFLICT,
        "This client_order_id was already used for a command with other values.",
        field="client_order_id",
        hint="Give each new command a new id, and repeat an id only with the same values.",
    )
