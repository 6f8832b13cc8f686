"""Hourly bars of US stocks from Yahoo's chart API, which is unofficial and needs no key."""

import asyncio
from decimal import Decimal
from typing import Annotated
from urllib.parse import quote

import httpx
import msgspec
from msgspec import Meta, Struct, field

from app.engine.prices import Bar, market_key
from app.engine.times import HOUR_MS, SECOND_MS
from app.market.new_york import hour_on_day_ms
from app.market.source import SourceError

VENUE = "yahoo"

_QUERY = {"interval": "1h", "range": "3mo", "includePrePost": "false"}
# Yahoo is reported to turn away clients whose name does not start like a browser's.
_HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; skill-league)"}
_TIMEOUT_S = 15
_LARGEST_BYTES = 4 * 2**20
_Seconds = Annotated[int, Meta(ge=0, le=2**33)]


class _Session(Struct):
    start: _Seconds
    end: _Seconds


class _Meta(Struct, rename="camel"):
    # A list a day; with extended hours, such lists by the part of the day.
    trading_periods: list[list[_Session]] | dict[str, list[list[_Session]]] = field(default_factory=list)


class _Values(Struct):
    open: tuple[float | None, ...] = ()
    high: tuple[float | None, ...] = ()
    low: tuple[float | None, ...] = ()
    close: tuple[float | None, ...] = ()
    volume: tuple[float | None, ...] = ()


class _Indicators(Struct):
    quote: Annotated[list[_Values], Meta(min_length=1)]


class _Result(Struct):
    indicators: _Indicators
    meta: _Meta = field(default_factory=_Meta)
    timestamp: tuple[_Seconds, ...] = ()


class _Error(Struct):
    description: str | None = None


class _Chart(Struct):
    result: list[_Result] | None = None
    error: _Error | None = None


class _Reply(Struct):
    chart: _Chart


async def hourly_bars(client: httpx.AsyncClient, base_url: str, symbol: str, now_ms: int) -> list[Bar]:
    """Three months of finished bars in regular hours, oldest first. A day's last bar ends at the close."""
    status, body = await _get(client, f"{base_url.rstrip('/')}/v8/finance/chart/{quote(symbol, safe='')}")
    if status == httpx.codes.TOO_MANY_REQUESTS:
        raise SourceError("Yahoo is limiting requests from this address (HTTP 429). Try again later.")
    try:
        chart = msgspec.json.decode(body, type=_Reply).chart
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise SourceError(f"Yahoo's reply for {symbol} (HTTP {status}) is not a chart: {error}") from None
    if chart.error or not chart.result or status != httpx.codes.OK:
        cause = (chart.error and chart.error.description) or "it gave no cause"
        raise SourceError(f"Yahoo has no chart for {symbol} (HTTP {status}): {cause[:200]!r}")
    return _finished_bars(chart.result[0], symbol, now_ms)


async def _get(client: httpx.AsyncClient, url: str) -> tuple[int, bytes]:
    body = bytearray()
    try:
        async with asyncio.timeout(_TIMEOUT_S), client.stream("GET", url, params=_QUERY, headers=_HEADERS) as reply:
            async for chunk in reply.aiter_bytes():
                body += chunk
                if len(body) > _LARGEST_BYTES:
                    raise SourceError(f"Yahoo's reply is larger than {_LARGEST_BYTES // 2**20} MiB.")
    except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
        raise SourceError(f"Yahoo could not be reached: {str(error) or type(error).__name__}") from None
    return reply.status_code, bytes(body)


def _finished_bars(result: _Result, symbol: str, now_ms: int) -> list[Bar]:
    values = result.indicators.quote[0]
    columns = values.open, values.high, values.low, values.close, values.volume
    if any(len(column) != len(result.timestamp) for column in columns):
        raise SourceError(f"Yahoo's lists of times and prices for {symbol} differ in length.")
    periods = result.meta.trading_periods
    sessions = [each for day in (periods.get("regular", []) if isinstance(periods, dict) else periods) for each in day]
    closes_ms = {hour_on_day_ms(each.start * SECOND_MS): each.end * SECOND_MS for each in sessions}
    bars = []
    for start_s, *prices, volume in zip(result.timestamp, *columns, strict=True):
        start_ms = start_s * SECOND_MS
        usual_close_ms = hour_on_day_ms(start_ms)
        end_ms = min(start_ms + HOUR_MS, closes_ms.get(usual_close_ms, usual_close_ms))
        # After the bars may come one more point, off their grid: the live price or the close.
        on_grid = (start_ms - result.timestamp[0] * SECOND_MS) % HOUR_MS == 0
        if on_grid and start_ms < end_ms <= now_ms and all(price and price > 0 for price in prices):
            # Yahoo's prices are 32-bit floats: digits after the seventh are noise.
            open_, high, low, close = (Decimal(f"{price:.7g}") for price in prices)
            shares = Decimal(round(volume or 0))
            bars.append(Bar(market_key(VENUE, symbol), start_ms, end_ms - 1, open_, high, low, close, shares))
    return bars
