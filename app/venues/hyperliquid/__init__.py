"""Hyperliquid's perpetuals."""

from app.engine.times import HOUR_MS, MINUTE_MS
from app.venues.spec import VenueSpec

SPEC = VenueSpec(
    "hyperliquid",
    "Hyperliquid",
    addresses={"hyperliquid_ws": "wss://api.hyperliquid.xyz/ws", "hyperliquid_rest": "https://api.hyperliquid.xyz"},
    funding_interval_ms=HOUR_MS,
    lists_markets=True,
    stamps_books=True,
    has_tight_limit=True,
    # It keeps 5,000, of which the last is unfinished.
    minute_bars_kept_ms=4999 * MINUTE_MS,
    downloadable=True,
    history_note="Hyperliquid keeps only about three.",
)
