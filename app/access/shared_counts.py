"""Counters on Redis that all processes share. Concurrent increments are batched into one call."""

import asyncio
import logging

import msgspec
from msgspec import Struct
from redis import RedisError
from redis.asyncio import Redis

from app.concurrency import loop_time
from app.runtime.bus.messages import connect
from app.runtime.league import League

log = logging.getLogger(__name__)

_TIMEOUT_S = 0.5
_RETRY_S = 2
_MOST_AT_ONCE = 1000

_ADD_ALL = """
local answers = {}
for index, addition in ipairs(cjson.decode(ARGV[1])) do
    local key = KEYS[index]
    local total = redis.call('INCRBY', key, addition[2])
    local left = redis.call('PTTL', key)
    -- More than a window is left if Redis's clock has stepped back.
    if left < 0 or left > addition[1] * 1000 then redis.call('EXPIRE', key, addition[1]) end
    answers[index] = {total, redis.call('PTTL', key)}
end
return cjson.encode(answers)
"""


class Count(Struct, frozen=True, array_like=True, gc=False):
    total: int
    left_ms: int


class _Addition(Struct, frozen=True):
    name: str
    length_s: int
    amount: int
    answer: asyncio.Future[Count | None]


_read_counts = msgspec.json.Decoder(list[Count]).decode


class SharedCounts:
    """While Redis is down every answer is None, and it is retried every few seconds."""

    def __init__(self, redis: Redis) -> None:
        self._add_all = redis.register_script(_ADD_ALL)
        self._waiting: list[_Addition] = []
        self._sending: asyncio.Task[None] | None = None
        self._retry_at_s: float | None = None

    async def add(self, name: str, length_s: int, amount: int = 1) -> Count | None:
        """Increments a counter, which expires `length_s` after its first increment."""
        if self._retry_at_s is not None:
            if loop_time() < self._retry_at_s:
                return None
            self._retry_at_s = loop_time() + _RETRY_S
        addition = _Addition(f"league:limit:{name}", length_s, amount, asyncio.get_running_loop().create_future())
        self._waiting.append(addition)
        if self._sending is None:
            self._sending = asyncio.create_task(self._send_all())
        return await addition.answer

    async def _send_all(self) -> None:
        try:
            while self._waiting:
                additions = self._waiting[:_MOST_AT_ONCE]
                for addition, count in zip(additions, await self._send(additions), strict=True):
                    if not addition.answer.done():
                        addition.answer.set_result(count)
                del self._waiting[: len(additions)]
        except (RedisError, OSError) as error:
            if self._retry_at_s is None:
                log.warning("Redis is away (%s), so this process counts its limits alone", type(error).__name__)
            self._retry_at_s = loop_time() + _RETRY_S
        else:
            if self._retry_at_s is not None:
                log.info("Redis is back, and limits are shared again")
            self._retry_at_s = None
        finally:
            unanswered, self._waiting, self._sending = self._waiting, [], None
            for addition in unanswered:
                if not addition.answer.done():
                    addition.answer.set_result(None)

    async def _send(self, additions: list[_Addition]) -> list[Count]:
        figures = msgspec.json.encode([(each.length_s, each.amount) for each in additions])
        async with asyncio.timeout(_TIMEOUT_S):
            return _read_counts(await self._add_all([each.name for each in additions], [figures]))


def shared_counts(league: League) -> SharedCounts | None:
    if (url := league.settings.redis_url) is None:
        return None
    redis = connect(url.get_secret_value())
    league.resources.push_async_callback(redis.aclose)
    return SharedCounts(redis)
