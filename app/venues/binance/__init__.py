"""Binance's spot market."""

from app.venues.spec import VenueSpec

SPEC = VenueSpec(
    "binance",
    "Binance",
    addresses={
        "binance_ws": "wss://data-stream.binance.vision/stream",
        "binance_rest": "https://data-api.binance.vision",
    },
    symbol_format=(r"[A-Z0-9]{5,}", "ETHUSDT"),
)
