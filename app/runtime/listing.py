"""Which of a venue's markets the league lists."""

from collections.abc import Sequence

from app.engine.engine import Engine
from app.engine.rulebook import Listing
from app.market.source import Offering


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
