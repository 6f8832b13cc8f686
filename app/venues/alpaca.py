"""Alpaca is no venue: it supplies Kraken's bars without a key, and SPY's with one. Kraken's spec has its settings."""

import asyncio
from datetime import datetime
from typing import Annotated
from urllib.parse import urlencode

from msgspec import Meta, Struct, field

from app.clock import Clock
from app.engine.prices import Bar, market_key
from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS, floor_ms, rfc3339, to_ms
from app.settings import Settings
from app.venues import yahoo
from app.venues.common.addresses import address_of
from app.venues.common.parsing import Candle, Number, interval_ms, read_body
from app.venues.common.priorities import SNAPSHOT, Priority
from app.venues.common.rate_limit import RateLimit
from app.venues.common.rest import Answer, RestClient
from app.venues.common.trading_hours import US_STOCK_HOURS
from app.venues.source import SourceError

_CRYPTO = "/v1beta3/crypto/us/bars?"
# The free plan refuses the last 15 minutes of the full feed. IEX alone is thin, but live.
_STOCKS = "/v2/stocks/bars?feed=iex&adjustment=split&"
# Each header, and the setting that fills it.
KEYS = {"APCA-API-KEY-ID": "alpaca_key_id", "APCA-API-SECRET-KEY": "alpaca_secret_key"}
_PAGE = 10_000
_MAX_PAGES = 60
_STOCK_HISTORY_MS = 90 * DAY_MS


class _Row(Struct):
    t: Annotated[datetime, Meta(tz=True)]
    o: Number = None
    h: Number = None
    low: Number = field(name="l", default=None)
    c: Number = None
    v: Number = None


class _Page(Struct):
    bars: dict[str, list[_Row] | None] | None
    next_page_token: str | None = None


def _check(answer: Answer) -> None:
    if answer.status in (401, 403):
        raise SourceError(
            f"Alpaca refused the request (HTTP {answer.status}). "
            "Stocks need LEAGUE_ALPACA_KEY_ID and LEAGUE_ALPACA_SECRET_KEY; crypto needs neither."
        )


class AlpacaBars:
    def __init__(self, settings: Settings, clock: Clock) -> None:
        headers = {header: key.get_secret_value() for header, name in KEYS.items() if (key := getattr(settings, name))}
        address = address_of(settings, "alpaca_rest")
        self.rest = RestClient("Alpaca", address, clock, RateLimit("Alpaca", 190, 60, credit=5), _check, headers)

    async def crypto(
        self, market: str, pair: str, interval: str, start_ms: int, end_ms: int, priority: Priority
    ) -> list[Bar]:
        return await self._bars(_CRYPTO, market, pair, interval_ms(interval), start_ms, end_ms, priority)

    async def stock(self, symbol: str, interval: str, start_ms: int, end_ms: int) -> list[Bar]:
        """As Alpaca cuts them, extended hours included."""
        market = market_key(yahoo.SPEC.name, symbol)
        return await self._bars(_STOCKS, market, symbol, interval_ms(interval), start_ms, end_ms, SNAPSHOT)

    async def stock_hours(self, symbol: str, now_ms: int) -> list[Bar]:
        """Three months of finished hourly bars in regular hours, oldest first, in today's shares."""
        await asyncio.to_thread(US_STOCK_HOURS.load)
        # Alpaca's own hours start on the hour, and so mix the open with the trading before it.
        halves = await self.stock(symbol, "30m", now_ms - _STOCK_HISTORY_MS, now_ms)
        return [bar for bar in US_STOCK_HOURS.session_bars(halves, HOUR_MS, now_ms) if bar.last_ms < now_ms]

    async def aclose(self) -> None:
        await self.rest.aclose()

    async def _bars(
        self, path: str, market: str, symbol: str, span_ms: int, start_ms: int, end_ms: int, priority: Priority
    ) -> list[Bar]:
        if start_ms > end_ms:
            return []
        window = {"start": rfc3339(max(0, floor_ms(start_ms, span_ms))), "end": rfc3339(end_ms)}
        query = {"symbols": symbol, "timeframe": _timeframe(span_ms), **window, "limit": str(_PAGE)}
        bars: dict[int, Bar] = {}
        for _ in range(_MAX_PAGES):
            answer = await self.rest.request(path + urlencode(query), priority)
            page = read_body(answer.body, _Page, f"Alpaca's bars of {symbol}")
            for row in (page.bars or {}).get(symbol) or ():
                if start_ms - span_ms < (at_ms := to_ms(row.t)) <= end_ms:
                    candle = Candle(at_ms, row.o, row.h, row.low, row.c, row.v)
                    bars[at_ms] = candle.bar(market, span_ms, answer.sent_ms)
            if not page.next_page_token or page.next_page_token == query.get("page_token"):
                return [bars[at_ms] for at_ms in sorted(bars)]
            query["page_token"] = page.next_page_token
        raise SourceError(f"At most {_MAX_PAGES} pages of Alpaca's bars can be read at once.")


def _timeframe(span_ms: int) -> str:
    if span_ms < HOUR_MS:
        return f"{span_ms // MINUTE_MS}Min"
    return f"{span_ms // HOUR_MS}Hour" if span_ms < DAY_MS else "1Day"
