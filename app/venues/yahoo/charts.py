"""Yahoo's chart API, which is unofficial and needs no key: its replies, and hourly bars read without a calendar."""

import asyncio
from collections.abc import Iterator
from decimal import Decimal
from typing import Annotated
from urllib.parse import quote

import httpx
import msgspec
from msgspec import Meta, Struct, field

from app.engine.prices import Bar, market_key
from app.engine.times import HOUR_MS, SECOND_MS
from app.venues.common.trading_hours import hour_on_day_ms
from app.venues.source import SourceError
from app.venues.yahoo import SPEC
from skill_league.connecting import reset_as_connect_error

VENUE = SPEC.name
_QUERY = {"interval": "1h", "range": "3mo", "includePrePost": "false"}
# Yahoo is reported to turn away clients whose name does not start like a browser's.
HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; skill-league)"}
_TIMEOUT_S = 15
_LARGEST_BYTES = 4 * 2**20
_Seconds = Annotated[int, Meta(ge=0, le=3 * 10**9)]
_Shares = Annotated[float, Meta(ge=1e-6, le=1e9)]
_Row = tuple[int, float | None, float | None, float | None, float | None, float | None]


class _Session(Struct):
    start: _Seconds
    end: _Seconds


class _Meta(Struct, rename="camel"):
    # A list a day; with extended hours, such lists by the part of the day.
    trading_periods: list[list[_Session]] | dict[str, list[list[_Session]]] = field(default_factory=list)
    regular_market_price: float | None = None
    regular_market_time: _Seconds | None = None


class _SplitEvent(Struct):
    date: _Seconds
    numerator: _Shares
    denominator: _Shares


class _Events(Struct):
    splits: dict[str, _SplitEvent] = field(default_factory=dict)


class _Values(Struct):
    open: tuple[float | None, ...] = ()
    high: tuple[float | None, ...] = ()
    low: tuple[float | None, ...] = ()
    close: tuple[float | None, ...] = ()
    volume: tuple[float | None, ...] = ()


class _Indicators(Struct):
    quote: Annotated[list[_Values], Meta(min_length=1)]


class Result(Struct):
    indicators: _Indicators
    meta: _Meta = field(default_factory=_Meta)
    events: _Events = field(default_factory=_Events)
    timestamp: tuple[_Seconds, ...] = ()


class _Error(Struct):
    description: str | None = None


class _Chart(Struct):
    result: list[Result] | None = None
    error: _Error | None = None


class _Reply(Struct):
    chart: _Chart


async def hourly_bars(client: httpx.AsyncClient, base_url: str, symbol: str, now_ms: int) -> list[Bar]:
    """Three months of finished bars in regular hours, oldest first. A day's last bar ends at the close."""
    status, body = await _get(client, base_url.rstrip("/") + chart_path(symbol))
    return _finished_bars(read_chart(status, body, symbol), symbol, now_ms)


def chart_path(symbol: str) -> str:
    return f"/v8/finance/chart/{quote(symbol, safe='')}"


def read_chart(status: int, body: bytes, symbol: str) -> Result:
    if status == httpx.codes.TOO_MANY_REQUESTS:
        raise SourceError("Yahoo is limiting requests from this address (HTTP 429). Try again later.")
    try:
        chart = msgspec.json.decode(body, type=_Reply).chart
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise SourceError(f"Yahoo's reply for {symbol} (HTTP {status}) is not a chart: {error}") from None
    if chart.error or not chart.result or status != httpx.codes.OK:
        cause = (chart.error and chart.error.description) or "it gave no cause"
        raise SourceError(f"Yahoo has no chart for {symbol} (HTTP {status}): {cause[:200]!r}")
    return chart.result[0]


def rows_of(result: Result, symbol: str) -> Iterator[_Row]:
    """The time in seconds, open, high, low, close and volume."""
    values = result.indicators.quote[0]
    columns = values.open, values.high, values.low, values.close, values.volume
    if any(len(column) != len(result.timestamp) for column in columns):
        raise SourceError(f"Yahoo's lists of times and prices for {symbol} differ in length.")
    return zip(result.timestamp, *columns, strict=True)


def exact(price: float) -> Decimal:
    """Yahoo's prices are 32-bit floats: digits after the seventh are noise."""
    return Decimal(f"{price:.7g}")


async def _get(client: httpx.AsyncClient, url: str) -> tuple[int, bytes]:
    body = bytearray()
    try:
        async with (
            asyncio.timeout(_TIMEOUT_S),
            reset_as_connect_error(),
            client.stream("GET", url, params=_QUERY, headers=HEADERS) as reply,
        ):
            async for chunk in reply.aiter_bytes():
                body += chunk
                if len(body) > _LARGEST_BYTES:
                    raise SourceError(f"Yahoo's reply is larger than {_LARGEST_BYTES // 2**20} MiB.")
    except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
        raise SourceError(f"Yahoo could not be reached: {str(error) or type(error).__name__}") from None
    return reply.status_code, bytes(body)


def _finished_bars(result: Result, symbol: str, now_ms: int) -> list[Bar]:
    periods = result.meta.trading_periods
    sessions = [each for day in (periods.get("regular", []) if isinstance(periods, dict) else periods) for each in day]
    closes_ms = {hour_on_day_ms(each.start * SECOND_MS): each.end * SECOND_MS for each in sessions}
    bars = []
    for start_s, *values, volume in rows_of(result, symbol):
        prices = [exact(price) for price in values if price and price > 0]
        start_ms = start_s * SECOND_MS
        usual_close_ms = hour_on_day_ms(start_ms)
        end_ms = min(start_ms + HOUR_MS, closes_ms.get(usual_close_ms, usual_close_ms))
        # After the bars may come one more point, off their grid: the live price or the close.
        on_grid = (start_ms - result.timestamp[0] * SECOND_MS) % HOUR_MS == 0
        if on_grid and start_ms < end_ms <= now_ms and len(prices) == len(values):
            open_, high, low, close = prices
            shares = Decimal(round(volume or 0))
            bars.append(Bar(market_key(VENUE, symbol), start_ms, end_ms - 1, open_, high, low, close, shares))
    return bars
