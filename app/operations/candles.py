"""A market's candles: the latest, or those of a span of the past."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import UNSET, UnsetType

from app.access.call import Call
from app.access.keys import address_hmac
from app.access.pacing import throttled_read
from app.contract.inputs import invalid
from app.contract.markets import MOST_CANDLES, CandleList, CandleView, GetCandles
from app.engine.prices import Bar, split_market
from app.engine.refusal import Code, Refusal
from app.engine.times import INTERVALS_MS, NEVER_MS, floor_ms, rfc3339
from app.market.coins import coin_of
from app.operations.operation import operation
from app.runtime.league import League
from app.runtime.symbols import Symbols
from app.store.queries.blocks import address_subject, agent_subject
from app.store.queries.price_candles import imported_days, markets_with_history
from app.venues.source import RateLimited, SourceError


@operation("GET", "/api/candles", keyed=False)
async def get_candles(call: Call, given: GetCandles) -> CandleList:
    """A market's closed candles, oldest first.

    They are the latest, unless `start` or `end` is given. With both, `limit` is 500 by default.
    """
    league = call.league
    if given.start is not None or given.end is not None:
        async with throttled_read(call):
            return await _past_candles(call, given)
    market = league.singleton(Symbols).resolve(given.venue, given.symbol).market
    with _as_refusal():
        # Fetch from the venue first, so that the throttled read below only touches the cache.
        await league.market_data.candles(market, given.interval, given.limit, _reader(call))
        async with throttled_read(call):
            bars = await league.market_data.candles(market, given.interval, given.limit, _reader(call))
    return CandleList(*split_market(market), given.interval, _views(bars), league.prices.label)


async def _past_candles(call: Call, given: GetCandles) -> CandleList:
    league, interval_ms = call.league, INTERVALS_MS[given.interval]
    if given.start is not None and given.end is not None and given.start >= given.end:
        raise invalid("end", f"end, {rfc3339(given.end)}, must be after start, {rfc3339(given.start)}.")
    market = await _past_market(league, given)
    start_ms, end_ms, limit = given.start, NEVER_MS if given.end is None else given.end, given.limit
    next_start: str | UnsetType = UNSET
    if start_ms is not None:
        if given.end is not None and "limit" not in given.model_fields_set:
            limit = MOST_CANDLES
        page_end_ms = start_ms + limit * interval_ms
        if page_end_ms < end_ms and page_end_ms <= floor_ms(league.clock.now_ms(), interval_ms) - interval_ms:
            next_start = rfc3339(page_end_ms)
        end_ms = min(end_ms, page_end_ms)
        limit = min(limit, -((start_ms - end_ms) // interval_ms))
    with _as_refusal():
        bars = await league.market_data.candles(market, given.interval, limit, _reader(call), end_ms)
    bars = [bar for bar in bars if bar.start_ms >= (start_ms or 0)]
    label = await _label(league, market, bars)
    return CandleList(*split_market(market), given.interval, _views(bars), label, next_start=next_start)


async def _past_market(league: League, given: GetCandles) -> str:
    """A listed market, or else one that the history still has."""
    symbols = league.singleton(Symbols)
    try:
        return symbols.resolve(given.venue, given.symbol).market
    except Refusal:
        written_venue, written = symbols.split(given.venue, given.symbol)
        venue = symbols.venue(written_venue)
        for market in await league.database.read(markets_with_history):
            its_venue, symbol = split_market(market)
            if its_venue == venue and coin_of(symbol) == coin_of(written):
                return market
        raise


async def _label(league: League, market: str, bars: list[Bar]) -> str:
    """Imported prices keep their own name."""
    days = await league.database.read(imported_days, market, bars[0].start_ms, bars[-1].last_ms) if bars else []
    labels = [day.label for day in days]
    if not days or bars[0].start_ms < days[0].start_ms or bars[-1].last_ms > days[-1].end_ms:
        labels.append(league.prices.label)
    return " and ".join(dict.fromkeys(labels))


@contextmanager
def _as_refusal() -> Iterator[None]:
    try:
        yield
    except RateLimited as error:
        wait_s = error.retry_after_s
        if error.is_over_share:
            hint = "Ask for fewer markets and intervals. Candles that the league already holds cost you nothing."
            raise Refusal(
                Code.RATE_LIMITED, f"{error} Try again in {wait_s} s.", hint=hint, retry_after_s=wait_s
            ) from error
        raise Refusal(Code.UNAVAILABLE, f"Candles cannot be had just now: {error}", retry_after_s=wait_s) from error
    except SourceError as error:
        raise Refusal(Code.UNAVAILABLE, f"Candles cannot be had just now: {error}", retry_after_s=5) from error


def _views(bars: list[Bar]) -> list[CandleView]:
    return [CandleView(rfc3339(bar.start_ms), bar.open, bar.high, bar.low, bar.close, bar.volume) for bar in bars]


def _reader(call: Call) -> str:
    if call.caller is not None:
        return agent_subject(call.caller.id)
    return address_subject(address_hmac(call.league.secret, call.address))
