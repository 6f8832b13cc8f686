"""Each night, holds the day's trades to the venues' own bars and funding, as `league verify --prices` does.

The bars are the price history's. They come from the venues' candles, and so not from the sockets that fills come from.
"""

import asyncio
import logging
from collections.abc import AsyncIterator

import msgspec
from sqlmodel import Session

from app.engine.orders import Position, make_id
from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS, floor_ms
from app.market.market_records import record_of
from app.runtime.league import League
from app.store.ledger import published_lines
from app.store.queries.gaps import all_debts
from app.store.queries.operator.venue_check import VenueCheck, read_venue_check, trades_finished, write_venue_check
from app.store.queries.price_history import load_history
from app.store.queries.trading import accounts_after
from app.verify.entries import LedgerEntry
from app.verify.exposures import Exposure, Exposures, Stop
from app.verify.market_check import MarketCheck, MarketRecord

log = logging.getLogger(__name__)

# By then the history has the day's last bars, even from a venue with a tight rate limit.
_AFTER_MIDNIGHT_MS = HOUR_MS
# After downtime the history needs this long to catch up.
_AFTER_START_S = 15 * 60
_MOST_DAYS_MADE_UP = 7
_LOOK_AGAIN_S = 60
_AT_A_TIME = 200
# Between pages, so that the check takes only a part of the processor's time.
_REST_S = 0.05
_FAULTS_KEPT = 10

_decode_entry = msgspec.json.Decoder(LedgerEntry).decode


async def check_against_venues(league: League) -> None:
    done_ms = (await league.database.read(read_venue_check)).midnight_ms
    await asyncio.sleep(_AFTER_START_S)
    while True:
        midnight_ms = floor_ms(league.clock.now_ms() - _AFTER_MIDNIGHT_MS, DAY_MS)
        is_due = league.settings.history_days and midnight_ms > done_ms
        if is_due and not await league.database.read(_are_bars_owed, midnight_ms):
            from_ms = max(done_ms, midnight_ms - _MOST_DAYS_MADE_UP * DAY_MS) if done_ms else midnight_ms - DAY_MS
            await league.database.write(write_venue_check, await check_span(league, from_ms, midnight_ms))
            done_ms = midnight_ms
        await asyncio.sleep(_LOOK_AGAIN_S)


def _are_bars_owed(session: Session, before_ms: int) -> bool:
    """They may yet finish a trade of that day."""
    return any(debt.gap.from_ms < before_ms for debts in all_debts(session).values() for debt in debts)


async def check_span(league: League, from_ms: int, to_ms: int) -> VenueCheck:
    """Trades that finished in the span are checked whole, and open positions for their stops within it."""
    markets: dict[str, list[Exposure]] = {}
    for source in (_finished(league, from_ms, to_ms), _open(league, from_ms, to_ms)):
        async for trade in source:
            markets.setdefault(trade.market, []).append(trade)
    funded = {each.edition for each in (league.rules, *league.rules.earlier_editions) if each.fills.funding}
    found = MarketCheck(league.clock.now_ms(), lambda edition: league.rules.fills.funding and edition in funded)
    for market, trades in markets.items():
        start_ms = min(trade.opened_ms for trade in trades) - league.rules.cycle_ms - MINUTE_MS
        history = await league.database.read(load_history, [market], start_ms, to_ms + MINUTE_MS)
        record = record_of(history.series.get(market))
        for start in range(0, len(trades), _AT_A_TIME):
            await asyncio.to_thread(_take, found, trades[start : start + _AT_A_TIME], record)
            await asyncio.sleep(_REST_S)
    for fault in found.faults:
        log.warning("The check against the venues found that %s", fault)
    count = sum(map(len, markets.values()))
    return VenueCheck(to_ms, league.clock.now_ms(), count, len(found.faults), found.faults[:_FAULTS_KEPT], found.gaps())


def _take(found: MarketCheck, trades: list[Exposure], record: MarketRecord) -> None:
    for trade in trades:
        found.take(trade, record)


async def _finished(league: League, from_ms: int, to_ms: int) -> AsyncIterator[Exposure]:
    for agent, opened in (await league.database.read(trades_finished, from_ms, to_ms)).items():
        # It reads on to the ledger's end, since funding can be booked after a trade has finished.
        exposures, after = Exposures(), min(opened) - 1
        while await league.database.read(_read_page, exposures, agent, after) == _AT_A_TIME:
            after += _AT_A_TIME
            await asyncio.sleep(_REST_S)
        for seq in opened:
            if (trade := exposures.trades.get(make_id("pos", agent, seq))) is not None:
                yield trade


def _read_page(session: Session, exposures: Exposures, agent: int, after: int) -> int:
    lines = published_lines(session, agent, after, _AT_A_TIME)
    for line in lines:
        exposures.take(_decode_entry(line))
    return len(lines)


async def _open(league: League, from_ms: int, to_ms: int) -> AsyncIterator[Exposure]:
    last = 0
    while page := await league.database.read(accounts_after, last, _AT_A_TIME):
        for stored in page:
            for position in stored.account.positions.values():
                if position.stop_set_ms < to_ms:
                    yield _stop_of(position, from_ms, to_ms)
        last = page[-1].account.id
        await asyncio.sleep(_REST_S)


def _stop_of(position: Position, from_ms: int, to_ms: int) -> Exposure:
    stop = Stop(max(from_ms, position.stop_set_ms), float(position.stop))
    return Exposure(position.id, position.market, position.sign, [stop], closed_ms=to_ms, unwatched=position.unwatched)
