"""Every venue that a rulebook may name. docs/adding-a-venue.md shows how to add one."""

from importlib import import_module

from app.engine.times import HOUR_MS
from app.venues.spec import VenueSpec

_FOLDERS = (
    "bybit",
    "hyperliquid",
    "kraken",
    "binance",
    "yahoo",
)
VENUES: dict[str, VenueSpec] = {name: import_module(f"app.venues.{name}").SPEC for name in _FOLDERS}
DOWNLOADABLE = [name for name, spec in VENUES.items() if spec.downloadable]
# Every address setting, with its default.
ADDRESSES = {name: default for spec in VENUES.values() for name, default in spec.addresses.items()}


def spec_of(name: str) -> VenueSpec:
    """Simulated and recorded prices may use any name. One that is not registered is taken for a perpetuals venue."""
    return VENUES.get(name) or VenueSpec(name, name.capitalize(), funding_interval_ms=8 * HOUR_MS)
