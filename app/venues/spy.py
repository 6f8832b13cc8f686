"""SPY's hourly bars, for the market state: from Yahoo, and from Alpaca when Yahoo fails and there are keys."""

import asyncio
from contextlib import aclosing

from app.clock import Clock
from app.engine.prices import Bar
from app.settings import Settings
from app.venues.alpaca import AlpacaBars
from app.venues.common.addresses import http_client
from app.venues.source import SourceError
from app.venues.yahoo import charts as yahoo


async def spy_hours(settings: Settings, clock: Clock, now_ms: int) -> list[Bar]:
    try:
        # Each client is made off the event loop, since loading the certificates takes a while.
        async with await asyncio.to_thread(http_client, settings.yahoo_rest) as client:
            return await yahoo.hourly_bars(client, settings.yahoo_rest, "SPY", now_ms)
    except SourceError as first:
        if not (settings.alpaca_key_id and settings.alpaca_secret_key):
            raise
        try:
            async with aclosing(await asyncio.to_thread(AlpacaBars, settings, clock)) as alpaca:
                return await alpaca.stock_hours("SPY", now_ms)
        except SourceError as second:
            raise SourceError(f"{str(first).rstrip('.')}. {second}") from None
