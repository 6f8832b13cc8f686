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
from agents_house.practice.driver import NoAnswer, drive, on_trial
from agents_house.practice.plan import OpenRun, Outcome, Plan, Player, Progress, Terms
from agents_house.roster import ModelEntry, ReverseEntry, Roster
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
_NEARLY_DONE = 0.99


@dataclass(frozen=True)
class Stop:
    """Why an agent played no more. A cap that is spent is no fault."""

    cause: str
    is_fault: bool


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
            team = sorted((each for each in models if each.original is entry), key=lambda each: each.entry is not entry)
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
        folder = self.folder / f"episode-{index + 1}" / team[0].digest
        if not await self._can_resume(team, index) and not await self._start(team, index, folder):
            return
        try:
            for digest, outcome in (await self._outcomes(team, index, folder)).items():
                self.progress.value.outcomes.setdefault(digest, {})[index] = outcome
        except CapReached as error:
            # Its runs stay open, to be played on.
            self._stop(team, str(error), is_fault=False)
            return
        except NoAnswer as error:
            self._stop(team, f"{team[0].name} has to stop. {error} The causes are in {folder}.", is_fault=True)
        await self.discard({each.digest for each in team})
        self.on_progress(team, index, 1)

    async def _outcomes(self, team: Sequence[Player], index: int, folder: Path) -> dict[str, Outcome]:
        runs = {each.name: self.progress.value.open_runs[each.digest] for each in team}
        # The runs have the team's markets, under the names that their mask gives them.
        shown = tuple(runs[team[0].name].markets)
        entries = (
            each if isinstance(each, ReverseEntry) else replace(each, markets=shown) for each in self.roster.agents
        )
        roster = replace(self.roster, agents=tuple(entries))
        async with AsyncExitStack() as stack:
            plain, sharing = {}, {}
            for name, run in runs.items():
                plain[name] = await stack.enter_async_context(self._client(AsyncClient, run))
                sharing[name] = await stack.enter_async_context(self._client(SharingClient, run))
            turns, _ = make_turns(
                roster, sharing, folder, self.environment, stack, spending_folder=self.spending_folder
            )
            for each in team:
                turns[each.name] = self._guarded(turns[each.name], each, team)
                if isinstance(each.entry, ModelEntry):
                    turns[each.name] = on_trial(turns[each.name], plain[each.name])

            def on_step(share: float) -> None:
                self.on_progress(team, index, min(share, _NEARLY_DONE))

            await drive(list(plain.values()), turns, team[0].step_s, on_step)
            return {each.digest: await _outcome(plain[each.name]) for each in team if each.name not in self.stops}

    def _guarded(self, turn: AgentTurn, player: Player, team: Sequence[Player]) -> AgentTurn:
        """One rule agent's crash must not cost the others their episode."""

        async def take_turn(cycle: Cycle) -> None:
            try:
                if player.name not in self.stops:
                    await turn(cycle)
            except (CapReached, LeagueError, StateError):
                raise
            except Exception as error:
                log.exception("%s crashed", player.name)
                stopped = team if isinstance(player.original, ModelEntry) else [player]
                self._stop(
                    stopped, f"{player.name} crashed with {error!r}. The traceback is in the log.", is_fault=True
                )

        return take_turn

    def _stop(self, players: Sequence[Player], cause: str, *, is_fault: bool) -> None:
        self.stops |= {each.name: Stop(cause, is_fault) for each in players}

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


async def _outcome(run: AsyncClient) -> Outcome:
    result = await run.finish_practice()
    row, figures = result.row, (await run.agent(result.row.slug)).figures
    if 0 < row.model_calls == row.failed_calls:
        raise NoAnswer(row.model_calls)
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
