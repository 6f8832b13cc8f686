"""What the spot venues share: markets that a rulebook names, and books that are sent only when they change."""

from collections.abc import Iterable, Set
from dataclasses import dataclass
from decimal import Decimal

from app.clock import Clock
from app.engine.money import ONE, ZERO
from app.engine.prices import Instrument, Quote, market_key
from app.engine.times import SECOND_MS
from app.venues.common.parsing import Number, read_positive
from app.venues.common.socket_loop import Timing
from app.venues.source import Offering, Sink

# A ping after each silent second, so that a live socket never leaves its books unconfirmed for long.
FREQUENT_PINGS = Timing(quiet_ping_ticks=1)

_REPEAT_MS = SECOND_MS
_REFRESH_MS = 20 * SECOND_MS
# A halted market is as silent as a quiet one, so a book is repeated for at most this long.
_STANDS_MS = 60 * SECOND_MS

_FINEST = Decimal("1e-8")
_SIGNIFICANT_FIGURES = 8


class NamedMarkets:
    """Instruments allow eight decimals until the venue's own tick and lot sizes are known. None is ever delisted."""

    def __init__(self, venue: str, symbols: Iterable[str]) -> None:
        self._venue = venue
        self._instruments = {
            symbol: Instrument(venue, symbol, _FINEST, _FINEST, _FINEST, ONE, _SIGNIFICANT_FIGURES)
            for symbol in symbols
        }

    @property
    def symbols(self) -> list[str]:
        return list(self._instruments)

    def learn(self, symbol: str, raw_tick: Number, raw_step: Number, min_qty: Number, min_notional: Number) -> None:
        tick, step = read_positive(raw_tick), read_positive(raw_step)
        if symbol in self._instruments and tick and step:
            figures = tick, step, read_positive(min_qty) or step, read_positive(min_notional) or ONE
            tick, step, least_qty, least_value = (Decimal(f"{figure.normalize():f}") for figure in figures)
            self._instruments[symbol] = Instrument(self._venue, symbol, tick, step, least_qty, least_value)

    def offerings(self) -> list[Offering]:
        return [Offering(instrument, ZERO) for instrument in self._instruments.values()]


@dataclass
class _Book:
    bid: Decimal
    ask: Decimal
    heard_ms: int
    repeated_ms: int = 0


class StandingBooks:
    """Repeats unchanged books. A socket delivers in order, so any frame confirms that they are still current."""

    def __init__(self, venue: str, clock: Clock) -> None:
        self.watched: Set[str] = frozenset()
        self._venue = venue
        self._clock = clock
        self._books: dict[str, _Book] = {}
        self._swept_ms = 0

    def change(self, symbol: str, bid: Decimal, ask: Decimal, sink: Sink, at_ms: int | None = None) -> bool:
        """Returns whether the book is watched and has a price. Without `at_ms` it is stamped on arrival."""
        if symbol in self.watched:
            if at_ms:
                self._clock.note_stamp(self._venue, at_ms)
            now_ms = self._clock.now_ms()
            repeated_ms = self._books[symbol].repeated_ms if symbol in self._books else 0
            self._books[symbol] = _Book(bid, ask, now_ms, repeated_ms)
            # A change that was on its way during a repeat must not look older than the repeat.
            sink.on_quote(Quote(market_key(self._venue, symbol), max(at_ms or now_ms, repeated_ms), bid, ask))
        return symbol in self.watched and (bid.is_normal() or ask.is_normal())

    def repeat(self, sink: Sink) -> None:
        """Call it after each frame."""
        now_ms = self._clock.now_ms()
        if abs(now_ms - self._swept_ms) < _REPEAT_MS:
            return
        self._swept_ms = now_ms
        for symbol, book in self._books.items():
            if _REPEAT_MS <= now_ms - book.heard_ms <= _STANDS_MS:
                book.repeated_ms = now_ms
                sink.on_quote(Quote(market_key(self._venue, symbol), now_ms, book.bid, book.ask))

    def watch(self, symbols: Set[str]) -> None:
        self.watched = frozenset(symbols)
        self._books = {symbol: book for symbol, book in self._books.items() if symbol in symbols}

    def needs_refresh(self, symbol: str) -> bool:
        """Whether the venue should be asked for this book."""
        return symbol not in self._books or abs(self._clock.now_ms() - self._books[symbol].heard_ms) > _REFRESH_MS

    def forget(self) -> None:
        """Call it when a change may have been missed."""
        self._books = {}
