"""Which of a venue's markets the league lists."""

import logging
from collections.abc import Sequence

from app.engine.engine import Engine
from app.engine.rulebook import Listing, Rulebook
from app.market.source import Offering

log = logging.getLogger(__name__)


def chosen(offerings: Sequence[Offering], rules: Rulebook, venue: str) -> list[Offering]:
    """The markets that the rulebook names, in its order, or else the busiest. Its context comes last."""
    wanted = rules.venues[venue]
    by_symbol = {offering.instrument.symbol: offering for offering in offerings}
    symbols = wanted.symbols
    if symbols is None:
        symbols = tuple(offering.instrument.symbol for offering in busiest(offerings, rules.listing))
    symbols = tuple(dict.fromkeys(symbols + wanted.context))
    if missing := [symbol for symbol in symbols if symbol not in by_symbol]:
        log.warning("The rulebook names %s, which %s does not offer", ", ".join(missing), venue)
    return [by_symbol[symbol] for symbol in symbols if symbol in by_symbol]


def busiest(offerings: Sequence[Offering], listing: Listing) -> list[Offering]:
    liquid = [offering for offering in offerings if offering.turnover >= listing.min_turnover]
    liquid.sort(key=lambda offering: (-offering.turnover, offering.instrument.symbol))
    return liquid[: listing.markets_per_venue]


def relist(engine: Engine, venue: str, listed: Sequence[Offering], now_ms: int) -> None:
    for offering in listed:
        engine.list_market(offering.instrument)
    keys = {offering.instrument.market for offering in listed}
    for key, market in engine.books.markets.items():
        if market.instrument.venue == venue and market.listed and key not in keys:
            engine.unlist_market(key, now_ms)


def delisted(engine: Engine, venue: str, offerings: Sequence[Offering]) -> list[str]:
    """The markets still in use that the venue no longer trades."""
    traded = {offering.instrument.market for offering in offerings}
    return [
        key
        for key, market in engine.books.markets.items()
        if market.instrument.venue == venue and key not in traded and market.in_use
    ]
