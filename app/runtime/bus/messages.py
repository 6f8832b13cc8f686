"""The messages on the Redis bus, and the names of its stream and channels."""

from decimal import Decimal

import msgspec
from msgspec import Struct
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from app.engine.prices import Bar
from app.engine.refusal import Code, Refusal
from app.runtime.command_gateway import MarketStatus, VenueStatus
from app.store.idempotency import Receipt, Submission
from app.venues.source import RateLimited, SourceError

_TIMEOUT_S = 3

# Far below the limit on commands, so that candle requests cannot crowd commands out.
MOST_CANDLES_PENDING = 512
TOO_MANY_CANDLES = "too many requests for candles are waiting"


class CandlesWanted(Struct, frozen=True):
    market: str
    interval: str
    limit: int
    reader: str | None = ""
    end_ms: int | None = None


class Requests(Struct, frozen=True):
    """A batch that only the engine of this epoch may run, and only until the deadline: never twice or late."""

    sender: str
    epoch: int
    deadline_ms: int
    submissions: list[tuple[int, Submission]]
    candles: list[tuple[int, CandlesWanted]]


class RefusalMessage(Struct, frozen=True):
    code: Code
    message: str
    field: str | None
    hint: str | None
    retry_after_s: int | None

    @classmethod
    def of(cls, refusal: Refusal) -> "RefusalMessage":
        return cls(refusal.code, refusal.message, refusal.field, refusal.hint, refusal.retry_after_s)

    @classmethod
    def of_source(cls, error: SourceError) -> "RefusalMessage":
        if not isinstance(error, RateLimited):
            return cls(Code.UNAVAILABLE, str(error), None, None, None)
        code = Code.RATE_LIMITED if error.is_over_share else Code.UNAVAILABLE
        return cls(code, str(error), None, None, error.retry_after_s)

    def source_error(self) -> SourceError:
        if self.retry_after_s is None:
            return SourceError(self.message)
        return RateLimited(self.message, self.retry_after_s, is_over_share=self.code is Code.RATE_LIMITED)

    def refusal(self) -> Refusal:
        return Refusal(self.code, self.message, field=self.field, hint=self.hint, retry_after_s=self.retry_after_s)


class Reply(Struct, frozen=True, omit_defaults=True, gc=False):
    number: int
    receipt: Receipt | None = None
    bars: list[Bar] | None = None
    refused: RefusalMessage | None = None


class Replies(Struct, frozen=True, tag=True):
    replies: list[Reply]


class Committed(Struct, frozen=True, tag=True):
    heads: dict[int, int]


class EngineStatus(Struct, frozen=True, tag=True):
    """All prices and feed states, published several times a second. Listed markets keep their order."""

    epoch: int
    now_ms: int
    why_closed: str | None
    clock_is_slow: bool
    venues: list[VenueStatus]
    listed: list[MarketStatus]
    unlisted: list[MarketStatus]
    mids: dict[str, Decimal]
    writes_are_failing: bool = False
    accounts_set_aside: int = 0


BusMessage = Replies | Committed | EngineStatus

pack = msgspec.msgpack.Encoder().encode
read_requests = msgspec.msgpack.Decoder(Requests).decode
read_message = msgspec.msgpack.Decoder(BusMessage).decode


class RedisNames:
    """Stream and channel names. Each starts with the store's id: all databases of a Redis server share channels."""

    def __init__(self, store_id: str) -> None:
        self._prefix = f"league:{store_id}"
        self.requests = f"{self._prefix}:requests"
        self.broadcast = f"{self._prefix}:news"

    def replies(self, sender: str) -> str:
        return f"{self._prefix}:replies:{sender}"


def connect(url: str) -> Redis:
    # No retries: a command that the client resent by itself could be executed twice.
    return Redis.from_url(
        url, retry=Retry(NoBackoff(), 0), socket_timeout=_TIMEOUT_S, socket_connect_timeout=_TIMEOUT_S, protocol=2
    )
