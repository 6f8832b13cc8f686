"""`league verify --prices`: getting the bars and rates, from the venues or a recording, and saying what they show."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import aclosing
from decimal import Decimal
from itertools import islice
from pathlib import Path

import numpy as np

from app.clock import Clock
from app.engine.prices import split_market
from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS, floor_ms
from app.market.coins import coin_of
from app.market.market_records import record_of
from app.market.recording import RecordingError, read_recording
from app.market.series import Series
from app.settings import SetupError, read_settings
from app.signals.columns import Columns
from app.venues.common.priorities import SOLE_USER
from app.venues.live import live_source
from app.venues.registry import VENUES
from app.venues.source import Source, SourceError
from app.verify.check import Check
from app.verify.exposures import Exposure
from app.verify.faults import CannotCheck, shown
from app.verify.market_check import BAR_TOLERANCE, BOOKING_MS, QUOTE_TOLERANCE, MarketCheck, MarketRecord
from app.verify.times import epoch_ms

Say = Callable[[str, str], None]

# Trades that are this close share one request.
_NEAR_MS = 6 * HOUR_MS
_STRETCH_MS = 3 * DAY_MS
_FILLS_TO_FIT = 100


def check_prices(check: Check, prices: str, fetched_ms: int | None, say: Say) -> list[str]:
    """Returns the faults. `fetched_ms` is when the ledger was asked of its league, if it was."""
    assert check.exposures is not None
    assert check.audit.opening is not None
    kind = check.audit.opening.prices
    is_live, known_ms = kind == "live", [check.exposures.last_ms]
    if is_live and fetched_ms is not None:
        # After an outage the league has five minutes to apply the bars that it missed.
        known_ms.append(fetched_ms - BOOKING_MS)
    if check.published is not None:
        known_ms.append(epoch_ms(check.published.as_of))

    def pays_funding(edition: str) -> bool:
        editions = check.editions.since(edition)
        return editions is None or all(rules.fills.funding for rules in editions)

    found = MarketCheck(max(known_ms), pays_funding, BOOKING_MS if is_live else 0)
    markets: dict[str, list[Exposure]] = {}
    for trade in check.exposures.trades.values():
        markets.setdefault(trade.market, []).append(trade)
    if prices.lower() != "venue":
        _check_recording(found, markets, Path(prices), say, may_be_a_demo=kind == "recorded")
    elif kind == "recorded" and not check.audit.opening.practice:
        raise CannotCheck("This ledger is of a demo, which moves its recording in time. Give --prices that recording.")
    elif kind == "simulated":
        raise CannotCheck("This ledger's prices are simulated, so no venue has them.")
    else:
        asyncio.run(_check_venues(found, markets, say))

    counts = found.checked
    say("Market", f"compared: {'; '.join(f'{name}: {counts[name]:,}' for name in ('fills', 'minutes', 'settlements'))}")
    say(
        "Tolerance",
        f"{QUOTE_TOLERANCE:.1%} of the price for a live quote, and {BAR_TOLERANCE:.2%} for a fill from a bar",
    )
    for gap in found.gaps():
        say("Unchecked", gap)
    for warning in found.warnings:
        say("Warning", warning)
    if markets and not counts.total():
        raise CannotCheck("Those prices have no bars for any of this ledger's trades, so nothing could be compared.")
    return found.faults


def _check_recording(
    found: MarketCheck, markets: dict[str, list[Exposure]], folder: Path, say: Say, *, may_be_a_demo: bool
) -> None:
    """A recording names no venue, so its markets are matched by symbol."""
    try:
        history = read_recording(folder, note=lambda text: say("Note", text))
    except RecordingError as error:
        raise CannotCheck(f"{error} --prices takes the word venue, or a recording's folder.") from None
    # A demo lists a recording's coins under its own rulebook's symbols.
    by_coin = {coin_of(each.instrument.symbol): each for each in history.series.values() if may_be_a_demo}
    by_symbol = {each.instrument.symbol: each for each in history.series.values()}
    series = {}
    for market in markets:
        symbol = market.partition(":")[2]
        if (matched := by_symbol.get(symbol, by_coin.get(coin_of(symbol)))) is not None:
            series[market] = matched
    if may_be_a_demo and (shift_ms := _demo_shift_ms(markets, series)):
        say("Note", f"the recording is moved by {shift_ms // DAY_MS:,} days to fit the fills, as a demo moves it")
        series = {market: each.shifted(shift_ms) for market, each in series.items()}
    for market, trades in markets.items():
        _take(found, market, trades, record_of(series.get(market)), say)


def _demo_shift_ms(markets: dict[str, list[Exposure]], series: dict[str, Series]) -> int:
    """The whole days that put the most fills within their bars. It is 0 if that does for half of them already."""
    fitting, fills = Counter[int](), 0
    for market, each in series.items():
        bars = record_of(each)
        minutes_of_day = bars.start_ms % DAY_MS
        for seen in islice((seen for trade in markets[market] for seen in trade.prices), _FILLS_TO_FIT):
            minute_ms = floor_ms(seen.at_ms, MINUTE_MS)
            rows = np.flatnonzero(minutes_of_day == minute_ms % DAY_MS)
            fits = (bars.low[rows] * (1 - BAR_TOLERANCE) <= seen.price) & (
                seen.price <= bars.high[rows] * (1 + BAR_TOLERANCE)
            )
            fitting.update((minute_ms - bars.start_ms[rows[fits]]).tolist())
            fills += 1
    return 0 if not fitting or 2 * fitting[0] >= fills else fitting.most_common(1)[0][0]


async def _check_venues(found: MarketCheck, markets: dict[str, list[Exposure]], say: Say) -> None:
    clock, by_venue = Clock(), dict[str, list[str]]()
    for market in markets:
        by_venue.setdefault(market.partition(":")[0], []).append(market)
    for venue, its_markets in by_venue.items():
        if venue not in VENUES:
            raise CannotCheck(f"The ledger trades on {shown(venue)}, which this program has no feed for.")
        try:
            source = live_source(venue, read_settings(), [split_market(each)[1] for each in its_markets], clock)
        except SetupError as error:
            raise CannotCheck(str(error)) from None
        async with aclosing(source):
            for market in its_markets:
                spans = _spans(markets[market], floor_ms(clock.now_ms(), MINUTE_MS))
                _take(found, market, markets[market], await _fetch(source, market, spans, say), say)


def _take(found: MarketCheck, market: str, trades: list[Exposure], record: MarketRecord, say: Say) -> None:
    if (
        len(record.start_ms)
        and not record.rates
        and any(each.edition and found.pays_funding(each.edition) for each in trades)
    ):
        say("Note", f"those prices have no funding rates for {shown(market)} in that time")
    for trade in trades:
        found.take(trade, record)


def _spans(trades: Iterable[Exposure], now_ms: int) -> Iterator[tuple[int, int]]:
    """The times at which something was held, joined where they are near and cut where they are long."""
    joined: list[list[int]] = []
    for trade in sorted(trades, key=lambda each: each.opened_ms):
        start_ms = floor_ms(min(trade.opened_ms, *(seen.at_ms for seen in trade.prices)), MINUTE_MS) - MINUTE_MS
        end_ms = min(now_ms, floor_ms(trade.closed_ms or now_ms, MINUTE_MS) + 2 * MINUTE_MS)
        if joined and start_ms < joined[-1][1] + _NEAR_MS:
            joined[-1][1] = max(joined[-1][1], end_ms)
        else:
            joined.append([start_ms, end_ms])
    for start_ms, end_ms in joined:
        yield from ((from_ms, min(from_ms + _STRETCH_MS, end_ms)) for from_ms in range(start_ms, end_ms, _STRETCH_MS))


async def _fetch(source: Source, market: str, spans: Iterable[tuple[int, int]], say: Say) -> MarketRecord:
    """What the venue gives before it fails is used, and the rest is reported as unchecked."""
    symbol, parts, rates = split_market(market)[1], [Columns.of([])], dict[int, Decimal]()
    try:
        for start_ms, end_ms in spans:
            bars = await source.bars(symbol, "1m", start_ms, end_ms - 1, priority=SOLE_USER)
            rates |= await source.funding_rates(symbol, start_ms, end_ms - 1, SOLE_USER)
            parts.append(Columns.of([bar for bar in bars if start_ms <= bar.start_ms < end_ms]))
    except SourceError as error:
        say("Warning", f"the venue did not give all of {shown(market)}: {shown(error, 300)}")
    starts, lows, highs = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("start_ms", "low", "high")
    )
    return MarketRecord(starts, lows, highs, sorted(rates.items()))
