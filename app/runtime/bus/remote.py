"""The API and jobs processes' end of the bus: it sends commands to the engine and receives its prices."""

import asyncio
import logging
import secrets
from collections import deque
from collections.abc import Mapping
from decimal import Decimal
from itertools import count

import msgspec
from msgspec.structs import replace
from redis import RedisError
from redis.asyncio import Redis

from app.clock import Clock
from app.concurrency import loop_time, together
from app.engine.prices import Bar, Instrument
from app.engine.refusal import Refusal
from app.engine.rulebook import Rulebook
from app.runtime.bus.messages import (
    MOST_CANDLES_PENDING,
    TOO_MANY_CANDLES,
    BusMessage,
    CandlesWanted,
    Committed,
    EngineStatus,
    RedisNames,
    RefusalMessage,
    Reply,
    Requests,
    connect,
    pack,
    read_message,
)
from app.runtime.command_gateway import (
    CommitListener,
    MarketStatus,
    VenueStatus,
    announce,
    outcome_unknown,
    patience_ms,
    unavailable,
    why_overloaded,
)
from app.runtime.metrics import Metrics
from app.runtime.tasks import repeat
from app.store.db.database import Database
from app.store.idempotency import Receipt, Submission
from app.store.queries.trading import all_markets
from app.venues.source import FundingOutlook, SourceError

log = logging.getLogger(__name__)

_SILENT = "no engine is answering"
_SILENCE_S = 3
_DELIVERY_MS = 3000
_STREAM_LENGTH = 2000
_RETRY_S = 0.25
_STORED_PRICES_S = 2
_CLOCK_SAMPLES = 50


class RemoteEngine:
    """Implements `CommandGateway` and `MarketData` over Redis, and syncs this process's clock to the engine's."""

    def __init__(
        self, url: str, names: RedisNames, database: Database, rules: Rulebook, venues: tuple[str, ...], clock: Clock
    ) -> None:
        self.heard = asyncio.Event()
        self._url = url
        self._names = names
        self._database = database
        self._patience_s = (patience_ms(rules) + _DELIVERY_MS) / 1000
        self._venues = venues
        self._clock = clock
        self._sender = secrets.token_hex(8)
        self._numbers = count(1)
        self._pending: dict[int, tuple[float, asyncio.Future[Reply]]] = {}
        self._submissions: list[tuple[int, Submission]] = []
        self._candles: list[tuple[int, CandlesWanted]] = []
        self._fetching = 0
        self._has_requests = asyncio.Event()
        self._listeners: list[CommitListener] = []
        self._engine_status: EngineStatus | None = None
        self._epoch = 0
        self._heard_s = loop_time()
        self._has_logged_loss = False
        self._clock_epochs_ms: deque[int] = deque(maxlen=_CLOCK_SAMPLES)
        self._statuses: dict[str, MarketStatus] = {}
        self._instruments: dict[str, Instrument] = {}
        self._mids: dict[str, Decimal] = {}
        self.metrics = Metrics(lambda: len(self._pending))

    async def start(self) -> None:
        self._clock.guard(needs_evidence=True)
        await self._read_stored_prices()

    async def run(self) -> None:
        async with connect(self._url) as redis:
            await together(
                self._listen(redis),
                self._send(redis),
                repeat("Watching the engine", _RETRY_S, self._watch),
                repeat("Reading stored prices", _STORED_PRICES_S, self._read_stored_prices),
            )

    # CommandGateway

    def why_closed(self) -> str | None:
        if self._engine_status is None:
            return _SILENT
        return why_overloaded(len(self._pending), self.metrics) or self._engine_status.why_closed

    def subscribe(self, listener: CommitListener) -> None:
        self._listeners.append(listener)

    async def execute(self, submission: Submission) -> Receipt:
        if (cause := self.why_closed()) is not None:
            raise unavailable(cause)
        number, answer = self._expect()
        self._submissions.append((number, submission))
        reply = await answer
        if reply.receipt is None:
            raise outcome_unknown() if reply.refused is None else reply.refused.refusal()
        return reply.receipt

    # MarketData

    def instruments(self) -> Mapping[str, Instrument]:
        return self._instruments

    def mids(self) -> Mapping[str, Decimal]:
        return self._mids

    def market(self, key: str) -> MarketStatus | None:
        status = self._statuses.get(key)
        return replace(status, why_stale=_SILENT) if status is not None and self._engine_status is None else status

    def venues(self) -> list[VenueStatus]:
        if self._engine_status is not None:
            return self._engine_status.venues
        listed = [instrument.venue for instrument in self._instruments.values()]
        return [VenueStatus(venue, False, _SILENT, listed.count(venue), 0) for venue in self._venues]

    def clock_is_slow(self) -> bool:
        return self._engine_status is not None and self._engine_status.clock_is_slow

    def writes_are_failing(self) -> bool:
        return self._engine_status is not None and self._engine_status.writes_are_failing

    def accounts_set_aside(self) -> int:
        return 0 if self._engine_status is None else self._engine_status.accounts_set_aside

    async def candles(
        self, key: str, interval: str, limit: int, reader: str | None = None, end_ms: int | None = None
    ) -> list[Bar]:
        if (cause := self.why_closed()) is not None:
            raise SourceError(cause)
        if self._fetching >= MOST_CANDLES_PENDING:
            raise SourceError(TOO_MANY_CANDLES)
        number, answer = self._expect()
        self._candles.append((number, CandlesWanted(key, interval, limit, reader, end_ms)))
        self._fetching += 1
        try:
            reply = await answer
        finally:
            self._fetching -= 1
        if reply.bars is None:
            raise SourceError(_SILENT) if reply.refused is None else reply.refused.source_error()
        return reply.bars

    # Sending

    def _expect(self) -> tuple[int, asyncio.Future[Reply]]:
        number, answer = next(self._numbers), asyncio.get_running_loop().create_future()
        self._pending[number] = (loop_time(), answer)
        self._has_requests.set()
        return number, answer

    async def _send(self, redis: Redis) -> None:
        while True:
            await self._has_requests.wait()
            self._has_requests.clear()
            submissions, candles, self._submissions, self._candles = self._submissions, self._candles, [], []
            requests = Requests(self._sender, self._epoch, self._clock.now_ms() + _DELIVERY_MS, submissions, candles)
            try:
                await redis.xadd(self._names.requests, {"batch": pack(requests)}, maxlen=_STREAM_LENGTH)
            except (RedisError, OSError):
                for number, _ in (*submissions, *candles):
                    self._resolve(Reply(number))

    def _resolve(self, reply: Reply) -> None:
        """An empty reply means that the outcome is unknown."""
        if (pending := self._pending.pop(reply.number, None)) is not None and not pending[1].done():
            pending[1].set_result(reply)

    def _give_up_on_all(self, refusal: Refusal) -> None:
        """Fails all pending requests. Unsent ones are dropped, so none takes effect after its caller is answered."""
        unsent, self._submissions, self._candles = (*self._submissions, *self._candles), [], []
        for number, _ in unsent:
            self._resolve(Reply(number, refused=RefusalMessage.of(refusal)))
        for number in list(self._pending):
            self._resolve(Reply(number))

    # Listening

    async def _listen(self, redis: Redis) -> None:
        while True:
            try:
                async with redis.pubsub() as channels:
                    await channels.subscribe(self._names.broadcast, self._names.replies(self._sender))
                    # A connection can die silently, so reconnect when nothing has arrived for a while.
                    while message := await channels.get_message(timeout=_SILENCE_S):
                        if message["type"] == "message":
                            self._dispatch(read_message(message["data"]))
            except (RedisError, OSError, msgspec.DecodeError) as error:
                self._lose_engine(f"Redis is away, or what it carries cannot be read: {error}")
                await asyncio.sleep(_RETRY_S)

    def _dispatch(self, message: BusMessage) -> None:
        if isinstance(message, EngineStatus):
            self._take_status(message)
        elif isinstance(message, Committed):
            announce(self._listeners, message.heads)
        else:
            for reply in message.replies:
                self._resolve(reply)

    def _take_status(self, engine_status: EngineStatus) -> None:
        # Ignore a deposed engine's last message. After a silence accept any epoch: a restore can lower it.
        if self._engine_status is not None and engine_status.epoch < self._epoch:
            return
        if engine_status.epoch != self._epoch:
            self._give_up_on_all(unavailable("another engine has just taken over"))
            self._clock_epochs_ms.clear()
        if self._engine_status is None:
            log.info("The engine is answering")
        self._engine_status, self._epoch, self._heard_s = engine_status, engine_status.epoch, loop_time()
        # Network delay can only make a sample smaller, so the largest recent one is the most accurate.
        self._clock_epochs_ms.append(engine_status.now_ms - self._clock.machine.monotonic_ms())
        self._clock.set_epoch(max(self._clock_epochs_ms))
        self._set_markets(engine_status.listed, engine_status.unlisted, engine_status.mids)
        self.heard.set()

    def _set_markets(self, listed: list[MarketStatus], unlisted: list[MarketStatus], mids: dict[str, Decimal]) -> None:
        self._statuses = {status.instrument.market: status for status in (*listed, *unlisted)}
        self._mids = mids
        instruments = [status.instrument for status in listed]
        if instruments != list(self._instruments.values()):
            self._instruments = {instrument.market: instrument for instrument in instruments}

    async def _watch(self) -> None:
        now_s = loop_time()
        if now_s - self._heard_s > _SILENCE_S:
            self._lose_engine("The engine has fallen silent")
        overdue = [number for number, (sent_s, _) in self._pending.items() if now_s - sent_s > self._patience_s]
        for number in overdue:
            self._resolve(Reply(number))

    def _lose_engine(self, cause: str) -> None:
        if self._engine_status is not None or not self._has_logged_loss:
            log.error("%s; commands are refused until it is back", cause)
            self._has_logged_loss = True
            self._engine_status = None
            self._give_up_on_all(unavailable(_SILENT))

    async def _read_stored_prices(self) -> None:
        """While no engine answers, pages and equity marks use the prices that it last stored."""
        if self._engine_status is not None:
            return
        states = [state for state in await self._database.read(all_markets) if state.instrument.venue in self._venues]
        if self._engine_status is None:
            statuses = [
                MarketStatus(s.instrument, s.listed, s.quote, _SILENT, FundingOutlook(), split_ms=s.split_ms)
                for s in states
            ]
            mids = {quote.market: (quote.bid + quote.ask) / 2 for s in states if (quote := s.quote) is not None}
            self._set_markets([s for s in statuses if s.listed], [s for s in statuses if not s.listed], mids)
