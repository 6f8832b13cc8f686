"""A typed client for a Skill League server. The replies are in `skill_league.types`."""

from skill_league.client import AsyncClient, Client
from skill_league.errors import LeagueError, Refused, Unreachable
from skill_league.types.errors import Code
from skill_league.types.events import Event

__all__ = ["AsyncClient", "Client", "Code", "Event", "LeagueError", "Refused", "Unreachable"]
