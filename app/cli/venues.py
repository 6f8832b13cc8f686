"""The live source behind each venue's name."""

from collections.abc import Callable

from app.engine.rulebook import Rulebook
from app.market.bybit import BybitSource
from app.market.clock import Clock
from app.market.hyperliquid import HyperliquidSource
from app.market.source import Source
from app.settings import Settings, SetupError

_SOURCES: dict[str, Callable[[Settings, Clock], Source]] = {
    "bybit": lambda settings, clock: BybitSource(settings.bybit_ws, settings.bybit_rest, clock),
    "hyperliquid": lambda settings, clock: HyperliquidSource(settings.hyperliquid_ws, settings.hyperliquid_rest, clock),
}


def live_sources(settings: Settings, rules: Rulebook, clock: Clock) -> list[Source]:
    wanted = settings.venues or tuple(rules.venues)
    if strangers := [venue for venue in wanted if venue not in rules.venues]:
        raise SetupError(f"LEAGUE_VENUES names {strangers[0]!r}; the rulebook's venues are {', '.join(rules.venues)}.")
    if unknown := [venue for venue in wanted if venue not in _SOURCES]:
        raise SetupError(f"The rulebook names the venue {unknown[0]!r}; there are feeds for {', '.join(_SOURCES)}.")
    return [_SOURCES[venue](settings, clock) for venue in rules.venues if venue in wanted]
