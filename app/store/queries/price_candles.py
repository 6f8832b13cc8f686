"""Candles made from the price history."""

from msgspec import Struct
from sqlmodel import Session, col, select

from app.engine.times import DAY_MS, MINUTE_MS, floor_ms
from app.market.joining import joined
from app.market.series import Series
from app.store.queries.price_history import load_history
from app.store.tables.price_history import PriceDayRow, PriceFetchRow

Span = tuple[int, int]


class ImportedDay(Struct, frozen=True):
    start_ms: int
    end_ms: int
    label: str


class KnownCandles(Struct, frozen=True):
    """The history has all the candles that there are in `spans`, which are in order. `series` is None if none."""

    spans: list[Span]
    series: Series | None


def markets_with_history(session: Session) -> list[str]:
    return list(session.exec(select(PriceDayRow.market).distinct()))


def imported_days(session: Session, market: str, start_ms: int, end_ms: int) -> list[ImportedDay]:
    found = select(PriceDayRow.first_ms, PriceDayRow.last_ms, PriceDayRow.label).where(
        PriceDayRow.market == market,
        col(PriceDayRow.day_ms).between(floor_ms(start_ms, DAY_MS), end_ms - 1),
        col(PriceDayRow.imported),
    )
    rows = session.exec(found.order_by(col(PriceDayRow.day_ms)))
    return [ImportedDay(first_ms, last_ms + MINUTE_MS, label) for first_ms, last_ms, label in rows]


def known_candles(session: Session, market: str, interval_ms: int, start_ms: int, end_ms: int) -> KnownCandles:
    """From what was fetched or imported. The times are multiples of the interval."""
    spans: list[Span] = []
    for day in imported_days(session, market, start_ms, end_ms):
        follows = spans and floor_ms(day.start_ms, DAY_MS) - floor_ms(spans[-1][1] - 1, DAY_MS) == DAY_MS
        spans.append((spans.pop()[0] if follows else day.start_ms, day.end_ms))
    if (fetched := session.get(PriceFetchRow, market)) is not None:
        spans.append((fetched.from_ms, fetched.until_ms))
    return _candles_in(session, market, interval_ms, [(max(start_ms, a), min(end_ms, b)) for a, b in _united(spans)])


def latest_candles(session: Session, market: str, interval_ms: int, start_ms: int, end_ms: int) -> KnownCandles:
    """Only the venue's own, and only if they reach `end_ms`: nobody should trade on imported prices."""
    fetched = session.get(PriceFetchRow, market)
    if fetched is None or fetched.until_ms < end_ms:
        return KnownCandles([], None)
    after_imports = (
        floor_ms(day.start_ms, DAY_MS) + DAY_MS for day in imported_days(session, market, start_ms, end_ms)
    )
    return _candles_in(session, market, interval_ms, [(max(start_ms, fetched.from_ms, *after_imports), end_ms)])


def _united(spans: list[Span]) -> list[Span]:
    united: list[Span] = []
    for start_ms, end_ms in sorted(spans):
        if united and start_ms <= united[-1][1]:
            united[-1] = united[-1][0], max(united[-1][1], end_ms)
        else:
            united.append((start_ms, end_ms))
    return united


def _candles_in(session: Session, market: str, interval_ms: int, spans: list[Span]) -> KnownCandles:
    """A candle that is only partly within a span is left out."""
    on_grid = ((start_ms + -start_ms % interval_ms, floor_ms(end_ms, interval_ms)) for start_ms, end_ms in spans)
    whole = [(start_ms, end_ms) for start_ms, end_ms in on_grid if start_ms < end_ms]
    parts = [each for span in whole for each in load_history(session, [market], *span).series.values()]
    return KnownCandles(whole, joined(parts).resampled(interval_ms) if parts else None)
