"""Takes each market's price at midnight, and asks the venues for those that the league did not see."""

import logging

from app.concurrency import together, wait_at_most
from app.contract.markets import MOST_CANDLES
from app.engine.prices import split_market
from app.leaderboard.reviews import update_reviews
from app.market.midnights import midnights_of_bars
from app.runtime.league import League
from app.runtime.tasks import attempt
from app.scoring.timing import MidnightPrice
from app.store.queries.midnight_prices import missing_midnights, save_midnight_prices
from app.venues.source import SourceError

log = logging.getLogger(__name__)

# Long enough for the daily bars of forty markets under the tightest rate limit.
_PATIENCE_S = 300


def prices_now(league: League, midnight_ms: int) -> list[MidnightPrice]:
    """A market whose exchange is closed has its last mid. One whose feed is down has none."""
    return [
        MidnightPrice(market, midnight_ms, mid, status.split_ms)
        for market, mid in league.market_data.mids().items()
        if (status := league.market_data.market(market)) and (status.why_stale is None or status.closed_until_ms)
    ]


class MissedMidnights:
    """Midnights before the league kept prices, before it listed a market, or while it was down."""

    def __init__(self, league: League) -> None:
        self._league = league
        # What a venue has answered for is not asked again, such as the days before a market existed.
        self._answered_ms: dict[str, int] = {}

    async def fetch(self, until_ms: int) -> None:
        """Scores do not wait for ever, and a failure here only leaves days out of the drifts."""
        await attempt("Fetching midnight prices", wait_at_most(_PATIENCE_S, self._fetch(until_ms)))

    async def _fetch(self, until_ms: int) -> None:
        # The reviews tell which markets have been traded, and spare the scoring from reading ledgers.
        await update_reviews(self._league)
        missing = await self._league.database.read(missing_midnights, until_ms)

        async def fetch_from(venue: str) -> None:
            for market, times_ms in missing.items():
                if split_market(market)[0] == venue and max(times_ms) > self._answered_ms.get(market, 0):
                    await self._fetch_market(market, times_ms)

        await together(*map(fetch_from, self._league.venues))

    async def _fetch_market(self, market: str, times_ms: set[int]) -> None:
        market_data = self._league.market_data
        try:
            bars = await market_data.candles(market, "1d", MOST_CANDLES)
        except SourceError as error:
            log.warning(
                "Timing leaves out %d midnights of %s, for lack of daily bars: %s", len(times_ms), market, error
            )
            return
        status = market_data.market(market)
        prices = midnights_of_bars(bars, status.split_ms if status else 0)
        await self._league.database.write(save_midnight_prices, [each for each in prices if each.at_ms in times_ms])
        self._answered_ms[market] = prices[-1].at_ms if prices else max(times_ms)
