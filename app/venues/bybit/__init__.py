"""Bybit's USDT perpetuals."""

from app.engine.times import HOUR_MS
from app.venues.spec import VenueSpec

SPEC = VenueSpec(
    "bybit",
    "Bybit",
    addresses={"bybit_ws": "wss://stream.bybit.com/v5/public/linear", "bybit_rest": "https://api.bybit.com"},
    funding_interval_ms=8 * HOUR_MS,
    lists_markets=True,
    stamps_books=True,
    downloadable=True,
)
