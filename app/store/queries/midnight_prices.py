"""Each market's price at each midnight, from which timing takes its drift.

A price may be stored late, so each run adopts those that it finds, and a published score can say which it used.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import Any

import sqlalchemy
from sqlmodel import Session, col, func, or_, select, true, update

from app.engine.times import DAY_MS, MINUTE_MS, floor_ms
from app.market.midnights import midnights_of_series
from app.scoring.timing import MidnightPrice
from app.store.db.bulk import insert_rows
from app.store.queries.nights import Night
from app.store.queries.price_history import load_history
from app.store.queries.trading import all_markets, latest_splits
from app.store.tables.agents import AgentRow
from app.store.tables.price_history import PriceDayRow
from app.store.tables.reviews import TradeFactsRow
from app.store.tables.scores import MidnightPriceRow

_MARKET, _AT_MS, _NIGHT = col(MidnightPriceRow.market), col(MidnightPriceRow.at_ms), col(MidnightPriceRow.night_id)


def save_midnight_prices(session: Session, prices: Sequence[MidnightPrice]) -> None:
    """A price that is stored already stays. Give each midnight of a market once."""
    rows = sorted((each.market, each.at_ms, each.price, each.split_ms, None) for each in prices)
    insert_rows(session, MidnightPriceRow, rows, replacing=("market",))


def adopt_midnight_prices(session: Session, night: Night) -> None:
    session.exec(update(MidnightPriceRow).where(_NIGHT.is_(None), night.cutoff_ms >= _AT_MS).values(night_id=night.id))


def midnight_prices(
    session: Session, night_id: int, markets: Collection[str] | None = None, from_ms: int = 0
) -> list[MidnightPrice]:
    """Those that this run used."""
    return _prices(session, night_id >= _NIGHT, from_ms <= _AT_MS, true() if markets is None else _MARKET.in_(markets))


def midnight_prices_until(session: Session, until_ms: int) -> list[MidnightPrice]:
    return _prices(session, until_ms >= _AT_MS)


def _prices(session: Session, *conditions: Any) -> list[MidnightPrice]:
    query = sqlalchemy.select(_MARKET, _AT_MS, col(MidnightPriceRow.price), col(MidnightPriceRow.split_ms))
    rows = session.connection().execute(query.where(*conditions))
    return [MidnightPrice(market, at_ms, Decimal(price), split_ms) for market, at_ms, price, split_ms in rows]


def unsaved_prices_in_history(session: Session, until_ms: int) -> list[MidnightPrice]:
    """The prices of the league's midnights that are not stored yet, and that its minute bars can give."""
    first_ms, splits, day_ms = _first_midnight_ms(session, until_ms), latest_splits(session), col(PriceDayRow.day_ms)

    def lacks(at_ms: Any) -> Any:
        is_saved = select(_AT_MS).where(PriceDayRow.market == _MARKET, at_ms == _AT_MS).exists()
        return at_ms.between(first_ms, until_ms) & ~is_saved

    opens = (col(PriceDayRow.first_ms) == day_ms) & lacks(day_ms)
    closes = (col(PriceDayRow.last_ms) == day_ms + DAY_MS - MINUTE_MS) & lacks(day_ms + DAY_MS)
    found: dict[tuple[str, int], MidnightPrice] = {}
    for market, start_ms in session.exec(select(PriceDayRow.market, day_ms).where(or_(opens, closes)).order_by(day_ms)):
        if start_ms >= (split_ms := splits.get(market, 0)):
            day = load_history(session, [market], start_ms, start_ms + DAY_MS).series[market]
            for each in midnights_of_series(day, split_ms):
                found.setdefault((market, each.at_ms), each)
    return [each for each in found.values() if first_ms <= each.at_ms <= until_ms]


def missing_midnights(session: Session, until_ms: int) -> dict[str, set[int]]:
    """For each market of a reviewed trade, the league's midnights with no price, up to when it was last seen."""
    if (first_ms := _first_midnight_ms(session, until_ms)) + DAY_MS > until_ms:
        return {}
    saved: defaultdict[str, set[int]] = defaultdict(set)
    for market, at_ms in session.exec(select(_MARKET, _AT_MS)):
        saved[market].add(at_ms)
    traded = set(session.exec(select(TradeFactsRow.market).distinct()))
    missing = {
        market: set(range(first_ms, (until_ms if state.listed else min(until_ms, state.seen_ms)) + 1, DAY_MS))
        - saved[market]
        for state in all_markets(session)
        if (market := state.instrument.market) in traded
    }
    return {market: times_ms for market, times_ms in missing.items() if times_ms}


def _first_midnight_ms(session: Session, now_ms: int) -> int:
    return floor_ms(session.exec(select(func.min(AgentRow.joined_ms))).one() or now_ms, DAY_MS)
