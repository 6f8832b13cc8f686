"""The released name of `skill_league.AsyncClient`."""

from skill_league import AsyncClient
from skill_league import Event as Event
from skill_league.errors import *
from skill_league.operations import *
from skill_league.types.rules import Rulebook


class Client(AsyncClient):
    async def rules(self) -> Rulebook:  # type: ignore[override]
        """Without `prices`, so that it equals the rulebook as its file gives it."""
        return await self.call("GET", "/api/rules", Rulebook)
