"""Compares a roster's agents: plans the episodes, plays what is still to be played, and sums up."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import httpx
from msgspec import Struct

from agents_house.practice.episodes import independent_count
from agents_house.practice.forecast import Forecast
from agents_house.practice.plan import Plan, Player, Progress, Terms, digest_of, make_plan, players_of, stand_ins
from agents_house.practice.playing import Playing
from agents_house.practice.summary import AgentSummary, PairSummary, compare_all, summarise_agent
from agents_house.roster import Roster
from agents_house.state import StateFile
from app.engine.rulebook import RulesInForce
from app.engine.times import rfc3339
from app.market.simulated import LABEL as SIMULATED
from app.scoring.paired import LEVEL
from app.version import release_version
from skill_league import AsyncClient


@dataclass(frozen=True)
class Host:
    """Where the runs are played. `client` has an agent's key, and `id` tells this history from any other."""

    client: AsyncClient
    id: str
    name: str
    transport: httpx.AsyncBaseTransport | None = None


class EpisodeView(Struct, frozen=True):
    start: str
    end: str
    seed: int


class Findings(Struct, frozen=True):
    """All that is needed to read a comparison, and to repeat it. `stopped` says why an agent did not finish."""

    release: str
    source: str
    prices: list[str]
    seed: int
    days: int
    symbols: list[str]
    masked: bool
    level: float
    complete: bool
    independent_episodes: float
    episodes: list[EpisodeView]
    agents: list[AgentSummary]
    pairs: list[PairSummary]
    stopped: dict[str, str]
    failed: bool
    notes: list[str]
    roster: Roster
    rulebook: RulesInForce


async def compare_roster(
    host: Host,
    roster: Roster,
    terms: Terms,
    folder: Path,
    environment: Mapping[str, str],
    *,
    is_afresh: bool = False,
    say: Callable[[str], None] = lambda line: None,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Findings:
    """`folder` keeps every comparison's progress, and what each model has spent today."""
    rules = await host.client.rules()
    own_folder = folder / digest_of(host.id, terms, rules.edition, release_version())
    progress = StateFile(own_folder / "progress.json", Progress, Progress())
    if is_afresh:
        progress.value = Progress(open_runs=progress.value.open_runs)
    plan = progress.value.plan = progress.value.plan or await make_plan(host.client, rules, roster, terms)
    players = players_of(roster, plan)
    for line in stand_ins(roster, terms, plan):
        say(line)
    forecast = Forecast(players, plan, progress.value.outcomes, say, on_progress)
    playing = Playing(
        host.client,
        roster,
        terms,
        plan,
        progress,
        own_folder,
        folder / "spending",
        environment,
        forecast.note,
        host.transport,
    )
    if is_afresh:
        await playing.discard(set(progress.value.open_runs))
    forecast.announce()
    await playing.play(players)

    agents = [
        summarise_agent(each.name, each.markets, progress.value.outcomes.get(each.digest, {}), plan.episodes)
        for each in players
    ]
    prices = list(dict.fromkeys(result.prices for agent in agents for result in agent.results if result))
    return Findings(
        release=release_version(),
        source=host.name,
        prices=prices,
        seed=terms.seed,
        days=terms.days,
        symbols=plan.markets,
        masked=terms.masked,
        level=LEVEL,
        complete=all(agent.episodes == len(plan.episodes) for agent in agents),
        independent_episodes=independent_count(plan.episodes),
        episodes=[EpisodeView(rfc3339(each.start_ms), rfc3339(each.end_ms), each.seed) for each in plan.episodes],
        agents=agents,
        pairs=compare_all(agents, plan.episodes),
        stopped={name: stop.cause for name, stop in playing.stops.items()},
        failed=any(stop.is_fault for stop in playing.stops.values()),
        notes=_notes(plan, players, prices, playing),
        roster=roster,
        rulebook=rules,
    )


def _notes(plan: Plan, players: Sequence[Player], prices: Sequence[str], playing: Playing) -> list[str]:
    notes = list(dict.fromkeys(stop.cause for stop in playing.stops.values()))
    if playing.stops:
        notes.append("The figures leave out what was not finished. Run the same command again to go on.")
    if lost := sorted(playing.lost_episodes):
        numbers = ", ".join(str(index + 1) for index in lost)
        notes.append(
            f"The history does not cover episodes {numbers} in every agent's markets. --afresh picks new ones."
        )
    if (independent := independent_count(plan.episodes)) < len(plan.episodes):
        notes.append(
            f"The history is too short to keep {len(plan.episodes)} episodes apart. They overlap, and the ranges count "
            f"them as {independent:.1f}. A longer history, or fewer --days, tells more."
        )
    notes += [f"{each.name} traded only {', '.join(each.markets)}." for each in players if each.original.markets]
    if any(SIMULATED in label for label in prices):
        notes.append("Simulated prices hold no edge: on them, agents differ only by their costs and by luck.")
    return [*notes, "This is practice, and is never ranked: past prices can be recognised, even when they are masked."]
