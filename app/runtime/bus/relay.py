"""The engine's end of the bus: it takes requests from a stream, and publishes replies, commits and prices."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from functools import partial
from typing import Any

import msgspec
from redis import RedisError
from redis.asyncio import Redis

from app.clock import Clock
from app.concurrency import together, uninterrupted
from app.engine.refusal import Refusal
from app.runtime.bus.messages import (
    MOST_CANDLES_PENDING,
    TOO_MANY_CANDLES,
    CandlesWanted,
    Committed,
    EngineStatus,
    RedisNames,
    RefusalMessage,
    Replies,
    Reply,
    Requests,
    connect,
    pack,
    read_requests,
)
from app.runtime.command_gateway import MOST_PENDING, unavailable
from app.runtime.engine_service import EngineService
from app.store.idempotency import Submission
from app.venues.source import RateLimited, SourceError

log = logging.getLogger(__name__)

_STATUS_S = 0.1
_BLOCK_MS = 1000
_RETRY_S = 0.25
_BATCHES_AT_A_TIME = 64
_LAST_FLUSH_S = 1
# Short enough that the snapshot job gets a reply before its own timeout. It then asks again.
_SNAPSHOT_WAIT_S = 12


class Relay:
    def __init__(self, url: str, names: RedisNames, service: EngineService, clock: Clock) -> None:
        self._url = url
        self._names = names
        self._service = service
        self._clock = clock
        self._replies: dict[str, list[Reply]] = {}
        self._heads: dict[int, int] = {}
        self._has_output = asyncio.Event()
        self._tasks: set[asyncio.Task[Reply]] = set()
        self._fetching = 0
        self._last_id: bytes | None = None
        self._is_down = False
        service.writer.subscribe(self._note_commit)

    async def run(self) -> None:
        """Runs while this process is the engine. It outlasts Redis outages."""
        self._last_id = None
        async with connect(self._url) as redis:
            try:
                steps = (self._take_requests, self._send_replies, self._send_status)
                await together(*(self._retry_forever(step, redis) for step in steps))
            finally:
                await uninterrupted(self._flush_replies(redis))

    async def _retry_forever(self, step: Callable[[Redis], Awaitable[None]], redis: Redis) -> None:
        while True:
            try:
                await step(redis)
            except (RedisError, OSError) as error:
                if not self._is_down:
                    log.error("Redis is away, so no command reaches the engine; stops are still watched: %s", error)
                self._is_down = True
                await asyncio.sleep(_RETRY_S)

    async def _take_requests(self, redis: Redis) -> None:
        if self._last_id is None:
            # Start at the tail: earlier requests were for an engine that may already have executed them.
            self._last_id = await self._tail(redis) or b"0-0"
        streams: Any = await redis.xread({self._names.requests: self._last_id}, _BATCHES_AT_A_TIME, _BLOCK_MS)
        if not streams and (tail := await self._tail(redis)) and _parse_id(tail) < _parse_id(self._last_id):
            # Ids come from the clock of Redis. If that has gone back, nothing would be read until it caught up.
            self._last_id = tail
        for _, messages in streams or ():
            for self._last_id, fields in messages:
                try:
                    self._begin(read_requests(fields[b"batch"]))
                except (KeyError, msgspec.DecodeError) as error:
                    log.error("A request could not be read; are all processes of the same release? %s", error)

    async def _tail(self, redis: Redis) -> bytes | None:
        newest: Any = await redis.xrevrange(self._names.requests, count=1)
        return newest[0][0] if newest else None

    def _begin(self, requests: Requests) -> None:
        sender, epoch = requests.sender, self._service.writer.epoch
        if requests.epoch > epoch:
            return
        if requests.epoch < epoch or self._clock.now_ms() > requests.deadline_ms:
            late = RefusalMessage.of(unavailable("it reached the engine too late"))
            for number, _ in (*requests.submissions, *requests.candles):
                self._reply(sender, Reply(number, refused=late))
            return
        # Tasks start in the order of their creation, which keeps each agent's commands in order.
        for number, submission in requests.submissions:
            self._spawn(sender, number, self._execute(number, submission))
        for number, wanted in requests.candles:
            self._spawn(sender, number, self._fetch(number, wanted))

    def _spawn(self, sender: str, number: int, work: Coroutine[Any, Any, Reply]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(partial(self._finish, sender, number))

    def _finish(self, sender: str, number: int, task: asyncio.Task[Reply]) -> None:
        self._tasks.discard(task)
        if task.cancelled():
            return
        if (error := task.exception()) is None:
            self._reply(sender, task.result())
        else:
            log.error("A request met an error in the engine", exc_info=error)
            self._reply(sender, Reply(number))

    async def _execute(self, number: int, submission: Submission) -> Reply:
        try:
            return Reply(number, receipt=await self._service.writer.execute(submission))
        except Refusal as refusal:
            return Reply(number, refused=RefusalMessage.of(refusal))

    async def _fetch(self, number: int, wanted: CandlesWanted) -> Reply:
        self._fetching += 1
        try:
            if self._fetching > MOST_CANDLES_PENDING:
                raise SourceError(TOO_MANY_CANDLES)
            async with asyncio.timeout(_SNAPSHOT_WAIT_S if wanted.reader is None else None):
                bars = await self._service.candles(
                    wanted.market, wanted.interval, wanted.limit, wanted.reader, wanted.end_ms
                )
            return Reply(number, bars=bars)
        except TimeoutError:
            return Reply(number, refused=RefusalMessage.of_source(RateLimited("Its turn has yet to come.", 1)))
        except SourceError as error:
            return Reply(number, refused=RefusalMessage.of_source(error))
        finally:
            self._fetching -= 1

    def _reply(self, sender: str, reply: Reply) -> None:
        self._replies.setdefault(sender, []).append(reply)
        self._has_output.set()

    def _note_commit(self, heads: Mapping[int, int]) -> None:
        self._heads.update(heads)
        self._has_output.set()

    async def _send_replies(self, redis: Redis) -> None:
        await self._has_output.wait()
        self._has_output.clear()
        heads, replies, self._heads, self._replies = self._heads, self._replies, {}, {}
        pipeline = redis.pipeline(transaction=False)
        if heads:
            pipeline.publish(self._names.broadcast, pack(Committed(heads)))
        for sender, batch in replies.items():
            pipeline.publish(self._names.replies(sender), pack(Replies(batch)))
        try:
            await pipeline.execute()
        except (RedisError, OSError, asyncio.CancelledError):
            # Queue them again: a duplicate is harmless, but a lost reply leaves its caller waiting to its timeout.
            self._heads = heads | self._heads
            for sender, batch in replies.items():
                self._replies[sender] = (batch + self._replies.get(sender, []))[-MOST_PENDING:]
            self._has_output.set()
            raise

    async def _send_status(self, redis: Redis) -> None:
        # Announce the engine only once it reads the stream, or it would skip the first commands.
        if self._last_id is not None:
            await redis.publish(self._names.broadcast, pack(self._engine_status()))
            if self._is_down:
                log.info("Redis is back")
            self._is_down = False
        await asyncio.sleep(_STATUS_S)

    def _engine_status(self) -> EngineStatus:
        service = self._service
        listed, mids = service.instruments(), dict(service.mids())
        return EngineStatus(
            epoch=service.writer.epoch,
            now_ms=self._clock.now_ms(),
            why_closed=service.writer.why_closed(),
            clock_is_slow=service.clock_is_slow(),
            venues=service.venues(),
            listed=[status for key in listed if (status := service.market(key))],
            unlisted=[
                status for key in service.held_markets() if key not in listed and (status := service.market(key))
            ],
            mids=mids,
            writes_are_failing=service.writes_are_failing(),
            accounts_set_aside=service.accounts_set_aside(),
        )

    async def _flush_replies(self, redis: Redis) -> None:
        """Sends the last commit's replies, so that after a clean stop every caller knows its outcome."""
        try:
            async with asyncio.timeout(_LAST_FLUSH_S):
                if self._tasks:
                    await asyncio.wait(self._tasks, timeout=_LAST_FLUSH_S / 4)
                self._has_output.set()
                await self._send_replies(redis)
        except (RedisError, OSError):
            pass


def _parse_id(stream_id: bytes) -> tuple[int, ...]:
    return tuple(map(int, stream_id.split(b"-")))
