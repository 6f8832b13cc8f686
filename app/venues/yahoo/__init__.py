"""US equities, from Yahoo's chart API."""

from app.engine.times import DAY_MS
from app.venues.common.trading_hours import US_STOCK_HOURS
from app.venues.spec import VenueSpec

SPEC = VenueSpec(
    "yahoo",
    "Yahoo",
    addresses={"yahoo_rest": "https://query2.finance.yahoo.com"},
    hours=US_STOCK_HOURS,
    minute_bars_kept_ms=28 * DAY_MS,
)
