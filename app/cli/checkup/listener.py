"""Listens to one venue as the league would, and keeps count of what it hears."""

import asyncio
import json
import re
from collections import Counter
from decimal import Decimal

from app.cli.checkup.capture import Capture
from app.clock import Clock
from app.engine.prices import Print, Quote, split_market
from app.venues.common.frame_watch import DATA, UNKNOWN, FrameKind

# Where Bybit, Hyperliquid, Kraken and Binance name a frame's channel.
_CHANNEL = re.compile(rb'"(?:topic|channel|stream)":\s*"([^".]*)')
_SAMPLE_BYTES = 120


class Listener:
    """A source's sink and its tap. Its memory does not grow with time, except by the number of disconnections."""

    def __init__(self, venue: str, clock: Clock, stale_after_ms: int, capture: Capture | None) -> None:
        # Set by the first quote, or by a failure to connect.
        self.has_news = asyncio.Event()
        self.quotes: dict[str, Quote] = {}
        # For each symbol, the lowest and the highest mid since this was last cleared.
        self.ranges: dict[str, tuple[Decimal, Decimal]] = {}
        # How many quotes came so many milliseconds after their stamps.
        self.lags_ms: Counter[int] = Counter()
        self.bad_quotes = self.frames = 0
        self.disconnections: list[str] = []
        self.statuses: Counter[int] = Counter()
        # For each symbol: its silences that were long enough to make it stale, their sum, and the longest.
        self.gaps: dict[str, tuple[int, int, int]] = {}
        self._venue, self._clock, self._stale_after_ms, self._capture = venue, clock, stale_after_ms, capture
        self._heard_ms: dict[str, int] = {}
        self._channels_with_prices: set[bytes | None] = set()
        self._priceless: Counter[bytes | None] = Counter()
        self._samples: dict[bytes | None, bytes] = {}

    def begin(self, symbols: list[str]) -> None:
        self._heard_ms = dict.fromkeys(symbols, self._clock.now_ms())

    def finish(self) -> None:
        """Counts the silences that are still going on."""
        for symbol in self._heard_ms:
            self._hear(symbol)

    def is_fresh(self, symbol: str) -> bool:
        return symbol in self.quotes and self._clock.now_ms() - self._heard_ms[symbol] <= self._stale_after_ms

    def unreadable(self) -> tuple[int, str]:
        """How many frames were not understood, and one of them.

        A frame with no price is normal on a channel that has sent prices: it may be a change of open interest.
        """
        channels = [each for each in self._priceless if each is None or each not in self._channels_with_prices]
        sample = self._samples[channels[0]].decode(errors="replace") if channels else ""
        return sum(self._priceless[each] for each in channels), sample

    # Sink

    def on_quote(self, quote: Quote) -> None:
        self.has_news.set()
        self.lags_ms[self._clock.now_ms() - quote.at_ms] += 1
        if not (quote.bid.is_normal() and quote.ask.is_normal() and 0 < quote.bid <= quote.ask):
            self.bad_quotes += 1
            return
        symbol, mid = split_market(quote.market)[1], (quote.bid + quote.ask) / 2
        low, high = self.ranges.get(symbol, (mid, mid))
        self.quotes[symbol], self.ranges[symbol] = quote, (min(low, mid), max(high, mid))
        self._hear(symbol)

    def on_print(self, trade: Print) -> None:
        """Ignored: a trade that is sent on subscribing may be old."""

    def on_connected(self, venue: str) -> None:
        """Ignored: the first quote is still to come."""

    def on_disconnected(self, venue: str, reason: str) -> None:
        self.has_news.set()
        self.disconnections.append(reason)

    # Tap

    def on_frame(self, frame: bytes, kind: FrameKind) -> None:
        self.frames += 1
        if self._capture is not None:
            self._capture.add(self._clock, self._venue, frame=frame)
        channel = found[1] if (found := _CHANNEL.search(frame)) else None
        if kind is DATA:
            self._channels_with_prices.add(channel)
        elif kind is UNKNOWN:
            try:
                if json.loads(frame)["data"] == []:
                    return
            except (ValueError, LookupError, TypeError, RecursionError):
                channel = None
            self._priceless[channel] += 1
            self._samples.setdefault(channel, frame[:_SAMPLE_BYTES])

    def on_answer(self, target: str, sent: object, status: int, body: bytes) -> None:
        self.statuses[status] += 1
        if self._capture is not None:
            self._capture.add(self._clock, self._venue, request=target, sent=sent, status=status, answer=body)

    def _hear(self, symbol: str) -> None:
        now_ms = self._clock.now_ms()
        silent_ms, self._heard_ms[symbol] = now_ms - self._heard_ms.get(symbol, now_ms), now_ms
        if silent_ms > self._stale_after_ms:
            count, total_ms, longest_ms = self.gaps.get(symbol, (0, 0, 0))
            self.gaps[symbol] = count + 1, total_ms + silent_ms, max(longest_ms, silent_ms)
