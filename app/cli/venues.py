"""The live source behind each venue's name."""

from collections.abc import Callable, Sequence

from app.clock import Clock
from app.engine.rulebook import Rulebook
from app.settings import Settings, SetupError
from app.venues.alpaca import AlpacaBars
from app.venues.binance.source import BinanceSource
from app.venues.bybit.source import BybitSource
from app.venues.common.addresses import address_of
from app.venues.hyperliquid.source import HyperliquidSource
from app.venues.kraken.source import KrakenSource
from app.venues.source import Source
from app.venues.yahoo.source import YahooSource

# Venues that offer all their markets, and venues that must be told which.
_WHOLE: dict[str, Callable[[str, str, Clock], Source]] = {"bybit": BybitSource, "hyperliquid": HyperliquidSource}
_BY_NAME: dict[str, Callable[[Settings, Sequence[str], Clock], Source]] = {
    "kraken": lambda settings, names, clock: KrakenSource(
        address_of(settings, "kraken_ws"), AlpacaBars(settings, clock), names, clock
    ),
    "binance": lambda settings, names, clock: BinanceSource(*_addresses(settings, "binance"), names, clock),
    "yahoo": lambda settings, names, clock: YahooSource(address_of(settings, "yahoo_rest"), names, clock),
}
# The settings that give each venue's bars, and its quotes.
SETTINGS_OF = {
    **{venue: (f"{venue}_rest", f"{venue}_ws") for venue in ("bybit", "hyperliquid", "binance")},
    "kraken": ("alpaca_rest", "kraken_ws"),
    "yahoo": ("yahoo_rest", "yahoo_rest"),
}


def live_sources(settings: Settings, rules: Rulebook, clock: Clock) -> list[Source]:
    wanted = settings.venues or tuple(rules.venues)
    if strangers := [venue for venue in wanted if venue not in rules.venues]:
        raise SetupError(f"LEAGUE_VENUES names {strangers[0]!r}; the rulebook's venues are {', '.join(rules.venues)}.")
    return [_source(venue, settings, rules, clock) for venue in rules.venues if venue in wanted]


def _source(venue: str, settings: Settings, rules: Rulebook, clock: Clock) -> Source:
    if venue in _WHOLE:
        return _WHOLE[venue](*_addresses(settings, venue), clock)
    if venue not in _BY_NAME:
        known = ", ".join([*_WHOLE, *_BY_NAME])
        raise SetupError(f"The rulebook names the venue {venue!r}; there are feeds for {known}.")
    symbols, context = rules.venues[venue].symbols, rules.venues[venue].context
    if symbols is None or not (symbols or context):
        raise SetupError(f"The rulebook must name its markets on {venue}: add `symbols` to [venues.{venue}].")
    return _BY_NAME[venue](settings, (*symbols, *context), clock)


def _addresses(settings: Settings, venue: str) -> tuple[str, str]:
    return address_of(settings, f"{venue}_ws"), address_of(settings, f"{venue}_rest")
