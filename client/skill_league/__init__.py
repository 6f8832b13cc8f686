"""A typed client for a Skill League server. The replies are in `skill_league.types`."""

from importlib import import_module
from typing import TYPE_CHECKING

from skill_league.errors import LeagueError, Refused, Unreachable
from skill_league.types.errors import Code
from skill_league.types.events import Event

if TYPE_CHECKING:
    from skill_league.client import AsyncClient, Client
else:

    def __getattr__(name: str) -> type:
        """The clients load on first use, so that a program which needs only the types does not import httpx."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("skill_league.client"), name)


__all__ = ["AsyncClient", "Client", "Code", "Event", "LeagueError", "Refused", "Unreachable"]
