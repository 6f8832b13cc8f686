"""Freezing the agents that have made no call for the rulebook's idle days. Days when the league was down count too."""

import asyncio
import logging

from app.engine.commands import Freeze
from app.engine.refusal import Refusal
from app.engine.times import DAY_MS
from app.runtime.league import League
from app.runtime.tasks import repeat
from app.store.idempotency import Submission
from app.store.queries.agents import idle_agents

log = logging.getLogger(__name__)

_PERIOD_S = 30
_AT_A_TIME = 100


async def freeze_idle_agents(league: League) -> None:
    await repeat("Freezing idle agents", _PERIOD_S, lambda: _freeze_all(league))


async def _freeze_all(league: League) -> None:
    if (idle_days := league.rules.limits.idle_days) is None:
        return
    seen_by_ms, last = league.clock.now_ms() - idle_days * DAY_MS, 0
    while agents := await league.database.read(idle_agents, seen_by_ms, last, _AT_A_TIME):
        await asyncio.gather(*(_freeze(league, agent) for agent in agents))
        last = agents[-1]


async def _freeze(league: League, agent: int) -> None:
    try:
        await league.gateway.execute(Submission(agent, Freeze()))
    except Refusal as refusal:
        log.warning("Agent %d is idle, but could not be frozen yet: %s", agent, refusal.message)
