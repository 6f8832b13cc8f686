"""Makes the venues' live sources. A venue's adapter is imported only when its source is wanted."""

from collections.abc import Sequence
from importlib import import_module

from app.clock import Clock
from app.engine.rulebook import Rulebook
from app.settings import Settings, SetupError
from app.venues.registry import VENUES
from app.venues.source import Source


def live_sources(settings: Settings, rules: Rulebook, clock: Clock) -> list[Source]:
    wanted = settings.venues or tuple(rules.venues)
    if strangers := [venue for venue in wanted if venue not in rules.venues]:
        raise SetupError(f"LEAGUE_VENUES names {strangers[0]!r}; the rulebook's venues are {', '.join(rules.venues)}.")
    return [live_source(venue, settings, _named(venue, rules), clock) for venue in rules.venues if venue in wanted]


def live_source(venue: str, settings: Settings, symbols: Sequence[str], clock: Clock) -> Source:
    source: Source = import_module(f"app.venues.{venue}.source").make_source(settings, symbols, clock)
    return source


def _named(venue: str, rules: Rulebook) -> tuple[str, ...]:
    if venue not in VENUES:
        raise SetupError(f"The rulebook names the venue {venue!r}; there are feeds for {', '.join(VENUES)}.")
    symbols, context = rules.venues[venue].symbols, rules.venues[venue].context
    if not VENUES[venue].lists_markets and (symbols is None or not (symbols or context)):
        raise SetupError(f"The rulebook must name its markets on {venue}: add `symbols` to [venues.{venue}].")
    return (*(symbols or ()), *context)
