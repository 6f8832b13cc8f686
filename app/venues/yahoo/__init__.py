"""US equities, from Yahoo's chart API."""

from app.venues.common.trading_hours import US_STOCK_HOURS
from app.venues.spec import VenueSpec

SPEC = VenueSpec("yahoo", "Yahoo", addresses={"yahoo_rest": "https://query2.finance.yahoo.com"}, hours=US_STOCK_HOURS)
