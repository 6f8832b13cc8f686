"""Prices for a process that has no feed: those that the engine has stored."""

import time
from collections.abc import Mapping
from decimal import Decimal

from app.engine.prices import Quote, split_market
from app.engine.rulebook import Rulebook
from app.market.coins import coin_of
from app.store.db.database import Database
from app.store.queries.marks import Basket
from app.store.queries.trading import all_accounts, all_markets

# The engine stores a live market's quote more often than this.
_SAVED_WITHIN_MS = 3000
_LOOK_AGAIN_S = 0.1


def stored_quotes(database: Database, *, fresh_at_ms: int) -> dict[str, Quote]:
    """The stored quotes. Waits a few seconds for live markets with open trades to reach `fresh_at_ms`."""
    started_s = time.monotonic()
    with database.reading() as session:
        held = {market for stored in all_accounts(session) for market in stored.account.positions}
    while True:
        with database.reading() as session:
            states = {state.instrument.market: state for state in all_markets(session)}
        overdue_ms = fresh_at_ms + (time.monotonic() - started_s) * 1000 - _SAVED_WITHIN_MS
        if not any(overdue_ms < state.seen_ms < fresh_at_ms for key, state in states.items() if key in held):
            return {key: state.quote for key, state in states.items() if state.quote is not None}
        time.sleep(_LOOK_AGAIN_S)


def basket_of(quotes: Mapping[str, Quote], rules: Rulebook, *, fresh: bool = True) -> Basket:
    """BTC and ETH mids from the first venue that has each. With `fresh`, venues whose feed lags are skipped."""
    newest_ms = max((quote.at_ms for quote in quotes.values()), default=0)

    def mid(coin: str) -> Decimal | None:
        found = {
            venue: (quote.bid + quote.ask) / 2
            for quote in quotes.values()
            for venue, symbol in [split_market(quote.market)]
            if coin_of(symbol) == coin
            and not (fresh and newest_ms - quote.at_ms > rules.stale_after_ms(venue) + _SAVED_WITHIN_MS)
        }
        return next((found[venue] for venue in rules.venues if venue in found), None)

    return Basket(mid("BTC"), mid("ETH"))
