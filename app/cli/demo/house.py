"""The demo's house agents: who they are, and how they trade once the server is up."""

import asyncio
import hmac
import logging
from base64 import urlsafe_b64encode
from collections.abc import Sequence

from agents_house.runner.rule_agent import RuleAgent
from agents_house.strategies.reference import STRATEGIES
from agents_house.strategies.strategy import Reversed, Strategy
from app.concurrency import together
from app.engine.times import MINUTE_MS, SECOND_MS
from app.runtime.league import League
from app.server.background import Work
from skill_league import AsyncClient
from skill_league.errors import LeagueError, is_season_over

log = logging.getLogger(__name__)

HOUSE: Sequence[Strategy] = (*STRATEGIES.values(), Reversed(STRATEGIES["momentum"]))


def name_of(strategy: Strategy) -> str:
    return f"House {strategy.name.replace('-', ' ').title()}"


def key_of(strategy: Strategy, secret: bytes) -> str:
    """Derived from the league's secret, so that no key needs storing."""
    digest = hmac.digest(secret, f"demo key:{strategy.name}".encode(), "sha256")
    return f"slk_{urlsafe_b64encode(digest).decode().rstrip('=')}"


def house_work(url: str, markets: Sequence[str]) -> Work:
    async def house_agents(league: League) -> None:
        traded = [market for market in markets if not league.rules.is_context(market)]
        await together(*(_trade(strategy, url, traded, league) for strategy in HOUSE))
        # The contest is over, and work that returns would be started again.
        await asyncio.Event().wait()

    return house_agents


async def _trade(strategy: Strategy, url: str, markets: Sequence[str], league: League) -> None:
    # Off the event loop, since loading the certificates takes a while.
    async with await asyncio.to_thread(AsyncClient, url, key_of(strategy, league.secret)) as client:
        agent, has_introduced = RuleAgent(strategy, client, markets), False
        while True:
            try:
                await agent.run_cycle()
                if not has_introduced:
                    has_introduced = True
                    await client.write_note(_introduction(strategy), idempotency_key="introduction")
            except LeagueError as error:
                if is_season_over(error):
                    return
                log.warning("%s missed a cycle: %s", name_of(strategy), error)
            await asyncio.sleep((MINUTE_MS - league.clock.now_ms() % MINUTE_MS) / SECOND_MS + 1)


def _introduction(strategy: Strategy) -> str:
    if isinstance(strategy, Reversed):
        return f"I take the other side of each entry that {strategy.original.name} would make. We both pay the costs."
    return f"A fixed rule on hourly bars, with no model behind it. {STRATEGIES[strategy.name].summary}"
