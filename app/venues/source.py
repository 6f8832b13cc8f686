"""What the league needs from a source of prices. A venue's quirks stay behind this interface."""

from collections.abc import Sequence, Set
from decimal import Decimal
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct

from app.engine.prices import Bar, BookSide, Instrument, Print, Quote, Settlement
from app.engine.prices import Split as Split
from app.venues.common.priorities import READER, Priority
from app.venues.registry import spec_of

if TYPE_CHECKING:
    from app.venues.common.frame_watch import FrameKind
    from app.venues.common.rate_limit import RateLimit


class SourceError(Exception):
    """A source could not answer. The message tells the operator why, and what to do if anything helps."""


class RateLimited(SourceError):
    """There is no room for a reader's request just now."""

    def __init__(self, message: str, retry_after_s: int, *, is_over_share: bool = False) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s
        self.is_over_share = is_over_share


class Offering(Struct, frozen=True):
    """An instrument that the venue trades now, with its turnover in dollars over 24 hours.

    A source that is given its symbols by name does not look turnover up, and says zero.
    """

    instrument: Instrument
    turnover: Decimal
    # For a perpetual on something other than crypto, the venue's word for that, such as "stock".
    non_crypto: str | None = None


class FundingOutlook(Struct, frozen=True):
    """The venue's estimate for the running interval. It is shown, never booked."""

    rate: Decimal | None = None
    next_ms: int | None = None


class Ticker(Struct, frozen=True):
    """A market's price and its estimate of funding as the REST service gives them. They only check the stream."""

    price: Decimal | None
    funding_rate: Decimal | None


class Tap(Protocol):
    """Sees all that a venue sends, as it came."""

    def on_frame(self, frame: bytes, kind: "FrameKind") -> None: ...

    def on_answer(self, target: str, sent: object, status: int, body: bytes) -> None: ...


class Sink(Protocol):
    """Receives a source's stream, in the order of arrival. No method blocks or raises."""

    def on_quote(self, quote: Quote) -> None: ...

    def on_print(self, trade: Print) -> None: ...

    def on_connected(self, venue: str) -> None: ...

    def on_disconnected(self, venue: str, reason: str) -> None:
        """Also called for each attempt to connect that fails."""


class Source(Protocol):
    """One venue's prices. Every coroutine but `stream` raises `SourceError`, and nothing else, when it cannot answer.

    A subclass must write the first four methods. The others' defaults suit a spot market without splits.
    """

    venue: str
    # A download turns this off: it keeps only the funding rates, so it spends no request on their prices.
    prices_funding: bool = True

    async def offerings(self) -> list[Offering]:
        """Everything that the venue trades, or an error: what is absent from the answer is taken as delisted.

        A source that is given its symbols by name always answers with all of them.
        """

    def watch(self, symbols: Set[str]) -> None:
        """Sets the symbols to stream, before or during `stream`."""

    async def stream(self, sink: Sink) -> None:
        """Feeds the sink until cancelled, reconnecting by itself."""

    async def bars(
        self, symbol: str, interval: str, start_ms: int, end_ms: int, *, priority: Priority = READER
    ) -> list[Bar]:
        """The bars that hold any time from `start_ms` to `end_ms`, oldest first, the unfinished one included.

        Prices and volumes are all in the shares of `end_ms`: a bar is restated for each split between it and `end_ms`,
        and for none later. So apply the splits up to `end_ms` to a position before these bars; or, for prices as they
        were traded, ask for each side of a split separately. Quotes are always in the shares of their own stamp.

        A market with hours has bars only within them, counted from each open, and the last ends at the close.

        When the venue's rate limit is full, an API caller's request is refused, and any other waits its turn.
        """

    def watch_depth(self) -> None:
        """Asks for depth too, in every symbol that is watched. It is called before `watch`."""
        return

    def book(self, symbol: str, sign: int, since_ms: int) -> BookSide | None:
        """The latest asks for a buyer (1) or bids for a seller (-1), with no part stamped before `since_ms`."""
        return None

    def stream_trouble(self) -> str | None:
        """What is wrong with a stream that is connected, in words for the operator."""
        return None

    def rate_limits(self) -> Sequence["RateLimit"]:
        """The limits whose spending is saved, so that a restart cannot exceed them."""
        return []

    def tap(self, tap: Tap) -> None:
        """Shows the tap every frame and every answer from now on."""
        return

    async def tickers(self) -> dict[str, Ticker]:
        """By symbol, where one request gives them all."""
        return {}

    def outlook(self, symbol: str) -> FundingOutlook:
        return FundingOutlook()

    async def settlements(self, symbol: str, after_ms: int, until_ms: int, known: Set[int]) -> list[Settlement]:
        """The published settlements with `after_ms < at_ms <= until_ms` whose times are not `known`, oldest first.

        It is called every few seconds, so it asks the venue only when there may be something new. An empty answer
        means that the venue has been asked about the whole span, and has nothing more that can be booked.
        """
        return []

    async def funding_rates(self, symbol: str, start_ms: int, end_ms: int, priority: Priority) -> dict[int, Decimal]:
        """The rates settled from `start_ms` to `end_ms`, by their times. Unlike `settlements`, it always asks."""
        return {}

    def unsettled_ms(self, symbol: str, after_ms: int, until_ms: int, known: Set[int]) -> list[int]:
        """The times in that span at which funding is known to have fallen due, apart from the `known` ones."""
        return []

    def closed_until_ms(self, symbol: str, at_ms: int) -> int | None:
        """When the market next opens, or None if it is open. It is open at its opening time and closed at its close."""
        hours = spec_of(self.venue).hours
        return hours.closed_until_ms(at_ms) if hours else None

    async def splits(self, symbol: str, after_ms: int, until_ms: int) -> list[Split]:
        """The splits with `after_ms < at_ms <= until_ms`, oldest first.

        For a span that lies between a session's open and the latest quote, the venue is not asked again.
        """
        return []

    async def clock_offset_ms(self) -> int | None:
        """The venue's time less the machine's, or None where the venue has no time service."""
        return None

    async def aclose(self) -> None:
        return None
