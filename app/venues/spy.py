"""SPY's hourly bars, for the market state: from Yahoo, and from Alpaca when Yahoo fails and there are keys."""

import asyncio
from contextlib import aclosing

from app.clock import Clock
from app.engine.prices import Bar
from app.engine.times import HOUR_MS, MINUTE_MS, floor_ms
from app.settings import Settings
from app.venues.alpaca import KEYS, AlpacaBars
from app.venues.common.addresses import http_client
from app.venues.registry import ADDRESSES
from app.venues.source import SourceError
from app.venues.yahoo import charts as yahoo

_SETTING = "yahoo_rest"
_RETRY_MS = 5 * MINUTE_MS


class SpyBars:
    """The latest `bars`, or `why_none`. A demo fetches none, nor does a league that is pointed at other addresses."""

    def __init__(self, settings: Settings, clock: Clock, prices_label: str, *, is_live: bool) -> None:
        at_defaults = all(getattr(settings, name) == default for name, default in ADDRESSES.items())
        self.is_fetched = is_live and (at_defaults or _SETTING in settings.model_fields_set)
        self._settings, self._clock, self._due_ms = settings, clock, 0
        self.bars: list[Bar] = []
        self.why_none = f"SPY is not fetched for a league on {prices_label}."
        if is_live:
            self.why_none = "SPY is not fetched: the venues are at other addresses and LEAGUE_YAHOO_REST is not set."

    async def top_up(self, now_ms: int) -> None:
        if not self.is_fetched or now_ms < self._due_ms:
            return
        self.why_none = "Yahoo did not answer in time."
        try:
            self.bars = await spy_hours(self._settings, self._clock, now_ms) or self.bars
        except SourceError as error:
            self.why_none, self._due_ms = str(error), now_ms + _RETRY_MS
        else:
            # SPY's bars end on the half hour, and each day's last on the hour.
            self.why_none, self._due_ms = "Yahoo has no bars of SPY.", floor_ms(now_ms, HOUR_MS // 2) + HOUR_MS // 2


async def spy_hours(settings: Settings, clock: Clock, now_ms: int) -> list[Bar]:
    address = getattr(settings, _SETTING)
    try:
        # Each client is made off the event loop, since loading the certificates takes a while.
        async with await asyncio.to_thread(http_client, address) as client:
            return await yahoo.hourly_bars(client, address, "SPY", now_ms)
    except SourceError as first:
        if not all(getattr(settings, name) for name in KEYS.values()):
            raise
        try:
            async with aclosing(await asyncio.to_thread(AlpacaBars, settings, clock)) as alpaca:
                return await alpaca.stock_hours("SPY", now_ms)
        except SourceError as second:
            raise SourceError(f"{str(first).rstrip('.')}. {second}") from None
