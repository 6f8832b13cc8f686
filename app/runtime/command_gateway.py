"""The engine's two interfaces, for commands and for market data, whichever process it runs in."""

import logging
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import Protocol

from msgspec import Struct

from app.engine.prices import Bar, Instrument, Quote
from app.engine.refusal import Code, Refusal
from app.engine.rulebook import Rulebook
from app.runtime.metrics import Metrics
from app.store.idempotency import Receipt, Submission
from app.venues.source import FundingOutlook

log = logging.getLogger(__name__)

MOST_PENDING = 8192
# Added to the wait for a fresh book: how long a caller waits for a commit that hangs.
_COMMIT_PATIENCE_MS = 12_000

# The new head `seq` of each agent whose ledger a commit has extended.
CommitListener = Callable[[Mapping[int, int]], None]


class CommandGateway(Protocol):
    metrics: Metrics

    async def execute(self, submission: Submission) -> Receipt:
        """Returns once the command's effects are durable, or raises `Refusal`."""

    def why_closed(self) -> str | None:
        """Why commands are refused just now, or None if they are accepted."""

    def subscribe(self, listener: CommitListener) -> None:
        """Calls the listener on the event loop after commits. It must not block, and it may miss a commit."""


def patience_ms(rules: Rulebook) -> int:
    return rules.freshness.book_wait_ms + _COMMIT_PATIENCE_MS


def why_overloaded(pending: int, metrics: Metrics) -> str | None:
    if pending < MOST_PENDING:
        return None
    metrics.overloads.inc()
    return "the league has more commands waiting than it can take"


def unavailable(cause: str) -> Refusal:
    return Refusal(Code.UNAVAILABLE, f"The league cannot take this now: {cause}. Nothing changed.", retry_after_s=1)


def outcome_unknown() -> Refusal:
    return Refusal(
        Code.UNAVAILABLE,
        "This command was not confirmed, so it may or may not have taken effect.",
        hint="Send it again with the same client_order_id: it takes effect at most once.",
        retry_after_s=2,
    )


def announce(listeners: Iterable[CommitListener], heads: Mapping[int, int]) -> None:
    for listener in listeners:
        try:
            listener(heads)
        except Exception:
            log.exception("A listener to commits failed")


class MarketStatus(Struct, frozen=True):
    instrument: Instrument
    listed: bool
    quote: Quote | None
    why_stale: str | None
    outlook: FundingOutlook
    closed_until_ms: int | None = None
    cycle_price: Decimal | None = None
    # The time of the latest split that its price reflects.
    split_ms: int = 0


class VenueStatus(Struct, frozen=True):
    venue: str
    connected: bool
    # What is wrong, in words for the operator.
    trouble: str | None
    markets: int
    tradable: int
    # How many are untradable because their exchange is closed or the contest has ended.
    closed: int = 0
    # How many still wait for the bars that an outage missed.
    owed: int = 0


class MarketData(Protocol):
    """The latest prices, and the state of the feeds behind them."""

    def instruments(self) -> Mapping[str, Instrument]:
        """The listed markets by key, busiest first. The same object is returned until the listing changes."""

    def mids(self) -> Mapping[str, Decimal]:
        """The last good mid of every market that has had one."""

    def market(self, key: str) -> MarketStatus | None: ...

    def venues(self) -> list[VenueStatus]: ...

    def clock_is_slow(self) -> bool: ...

    def writes_are_failing(self) -> bool: ...

    def accounts_set_aside(self) -> int: ...

    async def candles(
        self, key: str, interval: str, limit: int, reader: str | None = None, end_ms: int | None = None
    ) -> list[Bar]:
        """The latest closed candles, or the last that begin before `end_ms`, oldest first. Raises `SourceError`.

        Any fetch counts against `reader`'s share of the venue's rate limit. None means the snapshot job.
        """
