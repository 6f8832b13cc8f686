"""How much of each market's history its venue has been asked for, and the deleting of what has grown too old."""

from collections.abc import Mapping, Sequence
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import astuple
from sqlmodel import Session, col, delete, select, tuple_

from app.engine.times import HOUR_MS
from app.market.series import Series
from app.store.db.bulk import insert_rows
from app.store.queries.price_history import load_history, save_series
from app.store.tables.price_history import PriceDayRow, PriceFetchRow


class Fetched(Struct, frozen=True):
    """Bars were asked for from `from_ms` up to `until_ms`, and funding rates up to `rates_ms`.

    A `from_ms` of zero means that nothing older is wanted.
    """

    from_ms: int
    until_ms: int
    rates_ms: int


def fetched_spans(session: Session) -> dict[str, Fetched]:
    return {row.market: Fetched(row.from_ms, row.until_ms, row.rates_ms) for row in session.exec(select(PriceFetchRow))}


def note_fetched(session: Session, market: str, fetched: Fetched) -> None:
    insert_rows(session, PriceFetchRow, [(market, *astuple(fetched))], replacing=Fetched.__struct_fields__)


def save_fetched(session: Session, series: Series, rates: Mapping[int, Decimal], label: str, fetched: Fetched) -> None:
    """The rates may be those of bars that were saved earlier."""
    market = series.instrument.market
    save_series(session, series, label)
    if rates:
        stored = load_history(session, [market], min(rates) - HOUR_MS, max(rates) + HOUR_MS).series.get(market)
        if stored:
            save_series(session, stored.funded(rates), label)
    note_fetched(session, market, fetched)


def days_before(session: Session, before_ms: int, market: str | None = None) -> list[tuple[str, int]]:
    """The market and day of each row that was not imported and whose bars are all older."""
    old = select(PriceDayRow.market, PriceDayRow.day_ms).where(
        PriceDayRow.day_ms < before_ms, PriceDayRow.last_ms < before_ms, ~col(PriceDayRow.imported)
    )
    return list(session.exec(old if market is None else old.where(PriceDayRow.market == market)))


def delete_days(session: Session, days: Sequence[tuple[str, int]]) -> None:
    keys = tuple_(col(PriceDayRow.market), col(PriceDayRow.day_ms))
    session.exec(delete(PriceDayRow).where(keys.in_([tuple(day) for day in days]), ~col(PriceDayRow.imported)))


def forget_fetches_before(session: Session, before_ms: int) -> None:
    """So that deleted days are fetched again if they are wanted again."""
    for row in session.exec(select(PriceFetchRow).where(PriceFetchRow.from_ms < before_ms)):
        row.from_ms, row.until_ms = before_ms, max(before_ms, row.until_ms)
