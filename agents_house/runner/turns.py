"""Each agent's work in one cycle, whatever drives the cycles: the scheduler in a league, or a practice run's clock."""

import hashlib
import re
from collections.abc import Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from agents_house.cycle import Cycle
from agents_house.models.agent import ModelAgent
from agents_house.models.providers import Provider
from agents_house.models.records import Recorder
from agents_house.models.reverse_agent import ReverseAgent
from agents_house.roster import ModelEntry, ReverseEntry, Roster, RosterEntry, RuleEntry
from agents_house.runner.rule_agent import RuleAgent
from agents_house.runner.scheduler import AgentTurn
from agents_house.strategies.loading import load_strategy
from agents_house.strategies.strategy import Reversed, Strategy
from app.contract.markets import CandleList, MarketList
from app.contract.snapshot import SnapshotView
from app.engine.prices import market_key
from app.engine.rulebook import RulesInForce
from app.engine.times import INTERVALS_MS, SECOND_MS
from skill_league import AsyncClient


class SharingClient(AsyncClient):
    """A client that reads market data and rules from the `Cycle`, so that they are fetched once for all agents."""

    cycle: Cycle

    async def rules(self) -> RulesInForce:
        return self.cycle.rules

    async def snapshot(self, *symbols: str, **fields: Any) -> SnapshotView:
        return await super().snapshot(*symbols, **fields) if symbols or fields else self.cycle.snapshot

    async def markets(self, symbol: str | None = None, venue: str | None = None, **page: Any) -> MarketList:
        if symbol is not None or venue is not None or page:
            return await super().markets(symbol, venue, **page)
        return await self.cycle.listing()

    async def candles(
        self, symbol: str, interval: str, limit: int | None = None, venue: str | None = None, **span: Any
    ) -> CandleList:
        if venue is None or limit is None or span:
            return await super().candles(symbol, interval, limit, venue, **span)
        listed = await self.cycle.candles(market_key(venue, symbol), interval)
        return replace(listed, candles=listed.candles[-limit:])


def make_turns(
    roster: Roster,
    clients: Mapping[str, SharingClient],
    folder: Path,
    environment: Mapping[str, str],
    stack: AsyncExitStack,
    *,
    spending_folder: Path | None = None,
) -> tuple[dict[str, AgentTurn], list[Recorder]]:
    """A turn for each agent that has a client, originals before their reverses.

    A `spending_folder` is given in practice, where what a model spends must be counted across runs.
    """
    entries = {entry.name: entry for entry in roster.agents}
    models: dict[str, ModelAgent] = {}
    turns: dict[str, AgentTurn] = {}
    recorders = []
    for name, client in sorted(clients.items(), key=lambda item: isinstance(entries[item[0]], ReverseEntry)):
        entry = entries[name]
        if isinstance(entry, RuleEntry):
            turns[name] = _rule_turn(load_strategy(entry.strategy, entry.parameters), entry, client)
        elif isinstance(entry, ModelEntry):
            provider = Provider(entry, environment)
            stack.push_async_callback(provider.aclose)
            if spending_folder is not None:
                entry = replace(entry, every=entry.every or entry.interval)
            folders = agent_folder(folder, name), spending_folder and agent_folder(spending_folder, name)
            models[name] = ModelAgent(entry, roster.models, client, provider, *folders)
            turns[name] = models[name].take_turn
            recorders.append(models[name].recorder)
        elif isinstance(original := entries[entry.of], RuleEntry):
            turns[name] = _rule_turn(Reversed(load_strategy(original.strategy, original.parameters)), original, client)
        elif entry.of in models:
            twin = ReverseAgent(name, models[entry.of], client, agent_folder(folder, name))
            turns[name] = twin.take_turn
            recorders.append(twin.recorder)
    return turns, recorders


def step_s(entry: RosterEntry, roster: Roster) -> int:
    """The time between an agent's turns in practice."""
    if isinstance(entry, ReverseEntry):
        return step_s(next(each for each in roster.agents if each.name == entry.of), roster)
    if isinstance(entry, RuleEntry):
        return INTERVALS_MS[load_strategy(entry.strategy, entry.parameters).interval] // SECOND_MS
    return (entry.every_ms or INTERVALS_MS[entry.interval]) // SECOND_MS


def agent_folder(folder: Path, name: str) -> Path:
    return folder / f"{file_name(name)}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def file_name(text: str) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", text.lower()).strip("-.") or "agent"


def _rule_turn(strategy: Strategy, entry: RuleEntry, client: SharingClient) -> AgentTurn:
    agent = RuleAgent(strategy, client, entry.markets)

    async def take_turn(cycle: Cycle) -> None:
        client.cycle = cycle
        await agent.run_cycle()

    return take_turn
