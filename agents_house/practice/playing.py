"""Plays a comparison's episodes, saving each result as it comes."""

import asyncio
import logging
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import TypeVar

import httpx
from msgspec.structs import replace

from agents_house.cycle import Cycle
from agents_house.models.meter import CapReached
from agents_house.practice.driver import drive
from agents_house.practice.plan import OpenRun, Outcome, Plan, Player, Progress, Terms
from agents_house.roster import ModelEntry, ReverseEntry, Roster, RosterEntry
from agents_house.runner.scheduler import AgentTurn
from agents_house.runner.turns import SharingClient, make_turns
from agents_house.state import StateError, StateFile
from app.concurrency import together
from skill_league import AsyncClient
from skill_league.errors import LeagueError, Refused

log = logging.getLogger(__name__)

_Client = TypeVar("_Client", bound=AsyncClient)

# Together they stay within the 25 runs that a league lets one agent have open.
_RULE_AGENTS_AT_ONCE = 10
_MODELS_AT_ONCE = 6
# A model none of whose first calls in an episode was answered is not playing, so it is stopped.
_TRIAL_CALLS = 5


@dataclass(frozen=True)
class Stop:
    """Why an agent played no more. A cap that is spent is no fault."""

    cause: str
    is_fault: bool


class _NoAnswers(Exception):
    pass


@dataclass
class Playing:
    """`league` is the client of the agent under whose key the runs are started.

    `on_progress` is told of players, an episode's index and the share of it that they have played.
    """

    league: AsyncClient
    roster: Roster
    terms: Terms
    plan: Plan
    progress: StateFile[Progress]
    folder: Path
    spending_folder: Path
    environment: Mapping[str, str]
    on_progress: Callable[[Sequence[Player], int, float], None]
    transport: httpx.AsyncBaseTransport | None = None
    # By the agent's name.
    stops: dict[str, Stop] = field(default_factory=dict)
    lost_episodes: set[int] = field(default_factory=set)

    async def play(self, players: Sequence[Player]) -> None:
        """Models play side by side, each with its reverses. Rule agents that can share their market data do so."""
        models = [each for each in players if isinstance(each.original, ModelEntry)]
        # What a rule agent has half played is quickly played again.
        await self.discard(self.progress.value.open_runs.keys() - {each.digest for each in models})
        room = asyncio.Semaphore(_MODELS_AT_ONCE)

        async def play_model(entry: ModelEntry) -> None:
            team = [each for each in models if each.original is entry]
            async with room:
                for index in range(len(self.plan.episodes)):
                    if entry.name not in self.stops and self._due(team, index):
                        await self._play_episode(team, index)

        await together(
            self._play_rule_agents([each for each in players if each not in models]),
            *(play_model(each.entry) for each in models if isinstance(each.entry, ModelEntry)),
        )

    async def _play_rule_agents(self, players: Sequence[Player]) -> None:
        for index in range(len(self.plan.episodes)):
            for _, same_data in groupby(sorted(self._due(players, index), key=_market_data), _market_data):
                team = list(same_data)
                for start in range(0, len(team), _RULE_AGENTS_AT_ONCE):
                    await self._play_episode(team[start : start + _RULE_AGENTS_AT_ONCE], index)

    def _due(self, players: Sequence[Player], index: int) -> list[Player]:
        played = self.progress.value.outcomes
        return [each for each in players if each.name not in self.stops and index not in played.get(each.digest, {})]

    async def _play_episode(self, team: Sequence[Player], index: int) -> None:
        folder, saved = self.folder / f"episode-{index + 1}" / team[0].digest, self.progress.value
        if not await self._can_resume(team, index) and not await self._start(team, index, folder):
            return
        async with AsyncExitStack() as stack:
            runs = {each.name: saved.open_runs[each.digest] for each in team}
            plain = {
                name: await stack.enter_async_context(self._client(AsyncClient, run)) for name, run in runs.items()
            }
            sharing = {
                name: await stack.enter_async_context(self._client(SharingClient, run)) for name, run in runs.items()
            }
            # The run has the agent's own markets, under the names that its mask gives them.
            shown = tuple(runs[team[0].name].markets)
            entries = (
                each if isinstance(each, ReverseEntry) else replace(each, markets=shown) for each in self.roster.agents
            )
            roster = replace(self.roster, agents=tuple(entries))
            turns, _ = make_turns(
                roster, sharing, folder, self.environment, stack, spending_folder=self.spending_folder
            )
            guarded = {each.name: self._guarded(each, turns[each.name], plain[each.name]) for each in team}
            try:
                await drive(
                    list(plain.values()),
                    guarded,
                    team[0].step_s,
                    lambda share: self.on_progress(team, index, min(share, 0.99)),
                )
                outcomes = {
                    each.digest: await _outcome(plain[each.name]) for each in team if each.name not in self.stops
                }
                if any(0 < each.model_calls == each.failed_calls for each in outcomes.values()):
                    raise _NoAnswers
            except CapReached as error:
                self.stops |= {each.name: Stop(str(error), is_fault=False) for each in team}
                return
            except _NoAnswers:
                cause = f"No call to {team[0].original.name}'s model was answered. The causes are in {folder}."
                self.stops |= {each.name: Stop(cause, is_fault=True) for each in team}
                outcomes = {}
        for digest, outcome in outcomes.items():
            saved.outcomes.setdefault(digest, {})[index] = outcome
        await self.discard({each.digest for each in team})
        self.on_progress(team, index, 1)

    def _guarded(self, player: Player, turn: AgentTurn, run: AsyncClient) -> AgentTurn:
        """One agent's crash must not cost the others their episode."""
        is_on_trial = isinstance(player.entry, ModelEntry)

        async def take_turn(cycle: Cycle) -> None:
            nonlocal is_on_trial
            if player.name in self.stops:
                return
            try:
                await turn(cycle)
            except (CapReached, LeagueError, StateError):
                raise
            except Exception as error:
                log.exception("%s crashed", player.name)
                stop = Stop(f"{player.name} crashed with {error!r}. The traceback is in the log.", is_fault=True)
                self.stops |= {each.name: stop for each in self.roster.agents if _needs(each, player)}
            if is_on_trial:
                row = (await run.account()).score
                is_on_trial = row.model_calls == row.failed_calls
                if is_on_trial and row.model_calls >= _TRIAL_CALLS:
                    raise _NoAnswers

        return take_turn

    async def _can_resume(self, team: Sequence[Player], index: int) -> bool:
        runs = [self.progress.value.open_runs.get(each.digest) for each in team]
        for run in runs:
            if run is None or run.episode != index:
                return False
            async with self._client(AsyncClient, run) as client:
                try:
                    await client.practice_run()
                except Refused as refused:
                    if refused.retryable:
                        raise
                    return False
        return True

    async def _start(self, team: Sequence[Player], index: int, folder: Path) -> bool:
        await self.discard({each.digest for each in team})
        await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
        episode, terms = self.plan.episodes[index], self.terms
        for each in team:
            try:
                started = await self.league.start_practice(
                    terms.days,
                    symbols=each.markets,
                    seed=episode.seed,
                    start=episode.start_ms,
                    masked=terms.masked,
                    label=f"{each.name}, episode {index + 1}",
                )
            except Refused as refused:
                if refused.code != "too_little_history":
                    raise
                self.lost_episodes.add(index)
                return False
            run = started.run
            self.progress.value.open_runs[each.digest] = OpenRun(index, run.id, run.url, run.key, run.markets)
            await self.progress.save()
        return True

    async def discard(self, digests: set[str]) -> None:
        """Saved first, with any new outcome: a run that is left behind only expires."""
        open_runs = self.progress.value.open_runs
        if runs := [open_runs.pop(digest) for digest in digests & open_runs.keys()]:
            await self.progress.save()
        for run in runs:
            with suppress(Refused):
                await self.league.discard_practice(run.id)

    def _client(self, kind: type[_Client], run: OpenRun) -> _Client:
        return kind(run.url, run.key, transport=self.transport)


def _market_data(player: Player) -> tuple[tuple[str, ...], int]:
    return player.markets, player.step_s


def _needs(entry: RosterEntry, player: Player) -> bool:
    """Whether the entry is that player, or reverses that model."""
    is_reverse = isinstance(entry, ReverseEntry) and entry.of == player.name
    return entry.name == player.name or (is_reverse and isinstance(player.entry, ModelEntry))


async def _outcome(run: AsyncClient) -> Outcome:
    result = await run.finish_practice()
    row, figures = result.row, (await run.agent(result.row.slug)).figures
    return Outcome(
        return_pct=row.return_pct,
        trades=row.trades,
        sum_r=(row.average_r or 0) * row.trades,
        buy_and_hold_pct=result.baselines.buy_and_hold_pct,
        cost=figures.model_cost,
        model_calls=row.model_calls,
        failed_calls=row.failed_calls,
        unreadable_calls=row.unreadable_calls,
        prices=result.revealed.prices,
    )
