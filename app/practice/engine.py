"""Runs the league's engine for one run: commands fill at once, and bars are played when the agent advances."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from decimal import Decimal

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlmodel import Session

from app.contract.errors import NoBar
from app.engine.bar_reviews import BarReviews
from app.engine.codec import encode
from app.engine.commands import Outcome
from app.engine.engine import Engine
from app.engine.events import EVENT_NAMES, TradeFinished
from app.engine.money import cash
from app.engine.refusal import Code, Refusal
from app.engine.times import HOUR_MS, MINUTE_MS, floor_ms, rfc3339
from app.market.history import History
from app.market.series import Series
from app.moderation.remarks import salted
from app.practice.database import RunDatabase
from app.practice.markets import NO_BAR, Moment, RunMarkets, mids_of
from app.practice.pacing import RunPacer
from app.practice.prices import EpisodePrices
from app.runtime.command_gateway import CommitListener, announce
from app.runtime.league import League
from app.runtime.loading import NO_TICKET, load_engine
from app.runtime.writer import repeat_of, reused_id
from app.store.commit import Batch, Committer
from app.store.db.bulk import insert_rows, select_rows
from app.store.idempotency import Receipt, Submission, find_receipts
from app.store.identity import Identity
from app.store.queries.marks import Basket, mark_time, write_whole_marks
from app.store.queries.practice import RunState
from app.store.tables.league import Fact
from app.store.tables.trading import RemarkRow

# The id of the one agent in a run's store.
AGENT = 1

_WAKING_EVENTS = ("order.filled", "alert.triggered")

# A time, the account's equity then, and buy and hold.
_Mark = tuple[int, Decimal, Basket]


class Passage(Struct, frozen=True, array_like=True):
    """What an advance asked for and what it did. Its events are those after `after_seq`, up to `last_seq`."""

    span_ms: int
    until_event: bool
    now_ms: int
    has_ended: bool
    after_seq: int
    last_seq: int


def run_over(now_ms: int) -> Refusal:
    hint = "Its result is at GET /api/result, or the get_result tool."
    return Refusal(Code.SEASON_OVER, f"This practice run ended at {rfc3339(now_ms)}.", hint=hint)


class RunEngine:
    """The run's `CommandGateway`. Between calls the engine stands at the last closes, as a backtest's does."""

    def __init__(self, live: League, run_id: str, identity: Identity, prices: EpisodePrices) -> None:
        self.metrics = live.gateway.metrics
        self.database = RunDatabase(live, run_id, self._catch_up)
        self.markets = RunMarkets(prices)
        self._identity = identity
        self._prices = prices
        self._pacer = live.singleton(RunPacer)
        self._listeners: list[CommitListener] = []
        self._loaded: tuple[Engine, Committer] | None = None

    # CommandGateway

    def why_closed(self) -> str | None:
        return None

    def subscribe(self, listener: CommitListener) -> None:
        self._listeners.append(listener)

    async def execute(self, submission: Submission) -> Receipt:
        async with self.database.held():
            key = submission.agent, submission.id_digest or ""
            if submission.id_digest and (receipt := find_receipts(self.database.raw(), [key]).get(key)):
                answer = repeat_of(receipt, submission)
            else:
                answer = await self._execute(submission)
        if isinstance(answer, Refusal):
            raise answer
        return answer

    async def _execute(self, submission: Submission) -> Receipt | Refusal:
        moment = self.markets.moment
        if submission.remark is not None and not getattr(submission.command, "dry_run", False):
            # With a random salt, the same commands would not give the same ledger. A private one needs none.
            remark = salted(submission.remark, f"{self.database.rows_in(RemarkRow):032x}")
            submission = replace(submission, remark=remark, command=replace(submission.command, remark=remark.digest))
        async with self._engine() as engine:
            engine.submit(NO_TICKET, submission.agent, submission.command, moment.now_ms - 1, moment.now_ms)
            engine.fill_at_opens([bar for spot in moment.spots.values() if (bar := spot.opening_bar())])
            ((_, answer),) = engine.state.changes.answers
            receipts = await self._commit(moment, [(submission, answer)] if isinstance(answer, Outcome) else [])
        if isinstance(answer, Outcome):
            return receipts[0]
        return NoBar(answer.message) if answer.code == Code.STALE_PRICE else answer

    # Time

    async def advance(self, span_ms: int, until_event: bool, id_digest: str | None) -> tuple[Passage, bool]:
        """Also says whether this is the repeat of an earlier advance. At the episode's end, it ends the run."""
        name = f"advance:{id_digest}"
        async with self.database.held():
            if id_digest and (kept := select_rows(self.database.raw(), Fact, ("name",), [(name,)], ("value",))):
                earlier = msgspec.json.decode(kept[0][0], type=Passage)
                if (earlier.span_ms, earlier.until_event) != (span_ms, until_event):
                    raise reused_id()
                return earlier, True
            async with self._engine() as engine:
                after_seq = engine.state.accounts[AGENT].seq
                moment, marks = await self._play(engine, span_ms, until_event)
                if moment.now_ms == self.markets.episode.end_ms:
                    moment = self._close_out(engine, moment, marks)
                last_seq = engine.state.accounts[AGENT].seq
                passage = Passage(span_ms, until_event, moment.now_ms, moment.has_ended, after_seq, last_seq)
                await self._commit(moment, marks=marks, facts=[(name, encode(passage).decode())] if id_digest else [])
        return passage, False

    async def finish(self) -> None:
        """Ends the run at its present quotes, unless it has ended."""
        async with self.database.held():
            if not self.markets.moment.has_ended:
                async with self._engine() as engine:
                    marks: list[_Mark] = []
                    await self._commit(self._close_out(engine, self.markets.moment, marks), marks=marks)

    async def _play(self, engine: Engine, span_ms: int, until_event: bool) -> tuple[Moment, list[_Mark]]:
        """Plays an hour at a time, or up to the next equity mark."""
        now_ms, reviews, marks = self.markets.moment.now_ms, BarReviews(engine), []
        target_ms, mark_ms = min(now_ms + span_ms, self.markets.episode.end_ms), engine.rules.scoring.mark_interval_ms
        while True:
            marked_ms = mark_time(now_ms, engine.rules)
            due_ms = marked_ms + mark_ms + -(marked_ms + mark_ms) % MINUTE_MS
            until_ms = min(target_ms, due_ms, floor_ms(now_ms, HOUR_MS) + HOUR_MS)
            woken_ms = await self._play_bars(engine, reviews, now_ms, until_ms, until_event)
            now_ms = woken_ms or until_ms
            moment = Moment(now_ms, False, await self._prices.spots(now_ms))
            if mark_time(now_ms, engine.rules) != marked_ms:
                closes = {key: spot.last_close.bid for key, spot in moment.spots.items() if spot.last_close}
                marks.append((now_ms, cash(engine.state.accounts[AGENT].equity(closes)), self.markets.basket(closes)))
            if woken_ms or now_ms == target_ms:
                return moment, marks
            await self._pacer.turn()

    async def _play_bars(
        self, engine: Engine, reviews: BarReviews, from_ms: int, until_ms: int, until_event: bool
    ) -> int | None:
        """Only markets in which something could happen are played. Returns the time at which an event stopped it."""
        state = engine.state
        watched = [key for key, market in state.markets.items() if market.triggers.by_agent]
        series = [await self._prices.series(key, from_ms, until_ms + MINUTE_MS) for key in watched]
        if not reviews.is_anyone_endangered() and all(_is_quiet(engine, each, from_ms, until_ms) for each in series):
            from_ms = until_ms - MINUTE_MS
            series = [each.between(from_ms, until_ms + MINUTE_MS) for each in series]
        minutes = {minute.start_ms: minute for minute in History("", series).minutes()}
        entries, end_ms = state.changes.entries, self.markets.episode.end_ms
        for start_ms in range(from_ms, until_ms, MINUTE_MS) if watched else ():
            seen, now_ms = len(entries), start_ms + MINUTE_MS
            if (minute := minutes.get(start_ms)) and minute.bars:
                engine.on_bars(minute.bars)
            if now_ms < end_ms:
                # What falls at the start of the next minute comes before any command in it.
                state.now_ms = now_ms
                state.expire_orders()
                reviews.review(now_ms)
                for settlement in minutes[now_ms].settlements if now_ms in minutes else ():
                    engine.fund(settlement, engine.holdings_at(settlement.market, now_ms), now_ms)
            if until_event and any(EVENT_NAMES[type(entry.event)] in _WAKING_EVENTS for entry in entries[seen:]):
                return now_ms
        return None

    def _close_out(self, engine: Engine, moment: Moment, marks: list[_Mark]) -> Moment:
        last_ms = engine.state.now_ms = min(moment.now_ms, self.markets.episode.end_ms - 1)
        for key, spot in moment.spots.items():
            if spot.quote is not None:
                engine.state.markets[key].accept(spot.quote, last_ms)
                engine.close_out(key, last_ms)
        final = moment.now_ms, engine.state.accounts[AGENT].balance, self.markets.basket(mids_of(moment.spots))
        marks[:] = [*(mark for mark in marks if mark[0] < moment.now_ms), final]
        return replace(moment, has_ended=True)

    # The store

    @asynccontextmanager
    async def _engine(self) -> AsyncIterator[Engine]:
        """Within `held`. After any error the engine may be ahead of the store, so both are loaded again."""
        moment = self.markets.moment
        if moment.has_ended:
            raise run_over(moment.now_ms)
        try:
            if self._loaded is None:
                with self.database.reading() as session:
                    self._loaded = load_engine(session, self._identity, 0, moment.now_ms)
            _stand_at(engine := self._loaded[0], moment)
            yield engine
        except BaseException:
            self.database.forget()
            raise

    async def _commit(
        self,
        moment: Moment,
        accepted: Sequence[tuple[Submission, Outcome]] = (),
        marks: Sequence[_Mark] = (),
        facts: Sequence[tuple[str, str]] = (),
    ) -> list[Receipt]:
        assert self._loaded is not None
        engine, committer = self._loaded
        changes, receipts = engine.drain(), []
        for _, fault in changes.faults:
            raise fault
        with self.database.writing() as session:
            if accepted or replace(changes, answers=[]):
                receipts = committer.commit(session, Batch(moment.now_ms, changes, accepted))
            write_whole_marks(session, AGENT, marks)
            insert_rows(session, Fact, facts)
        is_routine = not any(isinstance(entry.event, TradeFinished) for entry in changes.entries)
        await self.database.save(moment.now_ms, has_ended=moment.has_ended, is_routine=is_routine)
        await self.markets.show(moment)
        if changes.entries:
            announce(self._listeners, {AGENT: changes.entries[-1].seq})
        await self._pacer.turn()
        return receipts

    async def _catch_up(self, state: RunState) -> None:
        self._loaded = None
        await self.markets.show(Moment(state.now_ms, state.has_ended, await self._prices.spots(state.now_ms)))


def open_account(session: Session, identity: Identity, moment: Moment) -> None:
    """In a new store, whose agent has its row."""
    engine, committer = load_engine(session, identity, 0, moment.now_ms)
    for spot in moment.spots.values():
        engine.list_market(spot.instrument)
    markets = [market.state() for market in engine.state.markets.values()]
    committer.commit(session, Batch(moment.now_ms, engine.drain(), markets=markets))


def _is_quiet(engine: Engine, series: Series, from_ms: int, until_ms: int) -> bool:
    """Whether the bars of this span can do nothing, so that only the last need be played."""
    played, tick = series.between(from_ms, until_ms), series.instrument.tick
    if len(played) < (until_ms - from_ms) // MINUTE_MS or any(each.at_ms > from_ms for each in played.settlements):
        return False
    low, high = int(played.ticks.min()) * tick, int(played.ticks.max()) * tick
    return not engine.state.markets[series.instrument.market].triggers.met_by_range(low, high, until_ms)


def _stand_at(engine: Engine, moment: Moment) -> None:
    """Sets each market to just before the minute's open, so that a command waits for that open."""
    before_ms = moment.now_ms - 1
    for key, spot in moment.spots.items():
        market = engine.state.markets[key]
        market.instrument = spot.instrument
        if (quote := spot.last_close or spot.opening) is not None:
            market.accept(replace(quote, at_ms=before_ms), before_ms)
        if spot.opening is None:
            market.fault = NO_BAR
