"""Which of a venue's markets the league lists."""

import logging
from collections.abc import Sequence

from app.engine.engine import Engine
from app.engine.rulebook import Listing, Rulebook
from app.venues.source import Offering

log = logging.getLogger(__name__)


def chosen(offerings: Sequence[Offering], rules: Rulebook, venue: str) -> list[Offering]:
    """The markets that the rulebook names, in its order, or else the busiest. Context markets come last."""
    wanted = rules.venues[venue]
    by_symbol = {offering.instrument.symbol: offering for offering in offerings}
    symbols = wanted.symbols
    if symbols is None:
        symbols = tuple(offering.instrument.symbol for offering in busiest(offerings, rules.listing))
    symbols = tuple(dict.fromkeys(symbols + wanted.context))
    if missing := [symbol for symbol in symbols if symbol not in by_symbol]:
        log.warning("The rulebook names %s, which %s does not offer", ", ".join(missing), venue)
    listed = [by_symbol[symbol] for symbol in symbols if symbol in by_symbol]
    if risky := [f"{each.instrument.symbol} ({each.non_crypto!r:.40})" for each in listed if each.non_crypto]:
        log.warning(
            "The rulebook names perpetuals of %s that are not on crypto: %s. The league does not adjust them for "
            "splits, so a split would count as a move in price",
            venue,
            ", ".join(risky),
        )
    return listed


def busiest(offerings: Sequence[Offering], listing: Listing) -> list[Offering]:
    """Only crypto: a perpetual on a stock can split, and the venue's data does not say so."""
    liquid = [each for each in offerings if each.turnover >= listing.min_turnover and not each.non_crypto]
    liquid.sort(key=lambda offering: (-offering.turnover, offering.instrument.symbol))
    return liquid[: listing.markets_per_venue]


def relist(engine: Engine, venue: str, listed: Sequence[Offering], now_ms: int) -> None:
    for offering in listed:
        engine.list_market(offering.instrument)
    keys = {offering.instrument.market for offering in listed}
    for key, market in engine.state.markets.items():
        if market.instrument.venue == venue and market.listed and key not in keys:
            engine.unlist_market(key, now_ms)


def delisted(engine: Engine, venue: str, offerings: Sequence[Offering]) -> list[str]:
    """The markets still in use that the venue no longer trades."""
    traded = {offering.instrument.market for offering in offerings}
    return [
        key
        for key, market in engine.state.markets.items()
        if market.instrument.venue == venue and key not in traded and market.in_use
    ]
