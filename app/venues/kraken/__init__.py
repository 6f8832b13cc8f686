"""Kraken's spot market, with Alpaca's bars."""

from app.venues.spec import VenueSpec

SPEC = VenueSpec(
    "kraken",
    "Kraken",
    addresses={"kraken_ws": "wss://ws.kraken.com/v2", "alpaca_rest": "https://data.alpaca.markets"},
    api_keys=("alpaca_key_id", "alpaca_secret_key"),
    symbol_format=(r"[A-Z0-9]+(/[A-Z0-9]+|USD[TC]?)", "ETH/USD"),
)
