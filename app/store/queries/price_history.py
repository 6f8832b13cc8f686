"""Reads and writes the league's price history, which is stored a row for each market and UTC day."""

from collections.abc import Iterable
from itertools import compress, groupby, pairwise
from operator import itemgetter

import msgspec
import numpy as np
from msgspec import Struct
from sqlalchemy import bindparam, select
from sqlmodel import Session, col

from app.engine.codec import encode
from app.engine.prices import Instrument, split_market
from app.engine.times import DAY_MS, MINUTE_MS, floor_ms
from app.market.history import History, days
from app.market.joining import joined, overlaid
from app.market.packed_days import pack_day, unpack_day
from app.market.series import Series
from app.store.db.locks import AdvisoryLock, hold_until_commit
from app.store.tables.price_history import PriceDayRow
from app.venues.registry import spec_of

# An exchange that keeps hours is closed for at most this long, over a weekend with holidays.
_LONGEST_CLOSURE_MS = 4 * DAY_MS

_MARKET, _DAY_MS = col(PriceDayRow.market), col(PriceDayRow.day_ms)
_LABEL, _INSTRUMENT = col(PriceDayRow.label), col(PriceDayRow.instrument)
_OUTLINES = select(
    _MARKET,
    _LABEL,
    _INSTRUMENT,
    col(PriceDayRow.first_ms),
    col(PriceDayRow.last_ms),
    col(PriceDayRow.bars),
    col(PriceDayRow.imported),
).order_by(_MARKET, _DAY_MS)
_DAYS = (
    select(_MARKET, _LABEL, _INSTRUMENT, col(PriceDayRow.body))
    .where(_MARKET.in_(bindparam("markets", expanding=True)), _DAY_MS.between(bindparam("first"), bindparam("last")))
    .order_by(_MARKET, _DAY_MS)
)

_decode_instrument = msgspec.json.Decoder(Instrument).decode


class Coverage(Struct, frozen=True):
    """A run of days on each of which a market has bars, all under one label. Minutes may be missing within it."""

    # As on its first day.
    instrument: Instrument
    # The starts of its first and last bars.
    first_ms: int
    last_ms: int
    bars: int
    # What users are told that the prices are, such as "recorded Bybit prices" or "simulated prices".
    label: str
    imported_bars: int = 0

    @property
    def market(self) -> str:
        return self.instrument.market

    @property
    def end_ms(self) -> int:
        return self.last_ms + MINUTE_MS

    @property
    def missing_minutes(self) -> int:
        """Those in which its exchange was closed do not count."""
        hours = spec_of(self.instrument.venue).hours
        spans = hours.sessions_between(self.first_ms, self.last_ms) if hours else [(self.first_ms, self.end_ms)]
        open_ms = sum(min(end_ms, self.end_ms) - max(start_ms, self.first_ms) for start_ms, end_ms in spans)
        return max(0, open_ms // MINUTE_MS - self.bars)


def history_coverage(session: Session) -> list[Coverage]:
    """By market, and then oldest first. A market has several where whole days are missing or its label changes."""
    runs = []
    for (market, label), alike in groupby(session.connection().execute(_OUTLINES).all(), itemgetter(0, 1)):
        *_, instruments, firsts_ms, lasts_ms, bars, imported = zip(*alike, strict=True)
        longest_ms = DAY_MS + (_LONGEST_CLOSURE_MS if spec_of(split_market(market)[0]).hours else 0)
        breaks = np.flatnonzero(np.diff(np.array(firsts_ms) // DAY_MS) * DAY_MS > longest_ms) + 1
        for start, end in pairwise([0, *breaks.tolist(), len(bars)]):
            counts = bars[start:end]
            span = _decode_instrument(instruments[start]), firsts_ms[start], lasts_ms[end - 1]
            runs.append(Coverage(*span, sum(counts), label, sum(compress(counts, imported[start:end]))))
    return runs


def load_history(session: Session, markets: Iterable[str], start_ms: int, end_ms: int) -> History:
    """The bars and settlements from `start_ms` up to `end_ms`. A market with nothing on those days is left out.

    A series has the instrument of its first day, with a finer tick if a later day needs one.
    """
    wanted = list(markets)
    span = {"markets": wanted, "first": floor_ms(start_ms, DAY_MS), "last": end_ms - 1}
    rows = session.connection().execute(_DAYS, span).all()
    found = {
        market: joined([unpack_day(_decode_instrument(row.instrument), row.body) for row in its_rows])
        for market, its_rows in groupby(rows, lambda row: row.market)
    }
    label = " and ".join(dict.fromkeys(row.label for row in rows))
    return History(label, (found[market].between(start_ms, end_ms) for market in wanted if market in found))


def save_series(session: Session, series: Series, label: str, *, imported: bool = False) -> None:
    """Adds bars and settlements. They replace those stored for the same minutes, unless only those were imported."""
    if not len(series) and not series.settlements:
        return
    if session.connection().dialect.name != "sqlite":
        # An import may run beside the engine, and both read a day before they write it.
        hold_until_commit(session, AdvisoryLock.PRICE_HISTORY)
    times_ms = [*series.start_ms[:1].tolist(), *series.start_ms[-1:].tolist(), *(s.at_ms for s in series.settlements)]
    for start_ms, end_ms in days(floor_ms(min(times_ms), DAY_MS), max(times_ms) + 1):
        _save_day(session, start_ms, series.between(start_ms, end_ms), label, imported)


def _save_day(session: Session, day_ms: int, day: Series, label: str, imported: bool) -> None:
    market = day.instrument.market
    if (row := session.get(PriceDayRow, (market, day_ms))) is not None:
        stored = unpack_day(_decode_instrument(row.instrument), row.body)
        if row.imported and not imported:
            day, label, imported = overlaid(stored, day), row.label, True
        else:
            day = overlaid(day, stored)
    if len(day):
        whole = PriceDayRow(
            market=market,
            day_ms=day_ms,
            first_ms=int(day.start_ms[0]),
            last_ms=int(day.start_ms[-1]),
            bars=len(day),
            imported=imported,
            label=label,
            instrument=encode(day.instrument).decode(),
            body=pack_day(day),
        )
        (session.add if row is None else session.merge)(whole)
        session.flush()


def save_history(session: Session, history: History, *, imported: bool = False) -> None:
    for series in history.series.values():
        save_series(session, series, history.label, imported=imported)
