"""How often a review tells an agent with no skill that a market, side or strategy suits it. See docs/calibration.md.

python -m benchmarks.findings [FOLDER ...] [--leagues N] [--twins N] [--days N] [--seed N]
"""

import argparse
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from app.market.history import History
from app.review.findings import named_differences
from app.review.replay import drifts_in
from app.review.totals import Totals
from app.rulebooks import load_rulebook
from app.scoring.timing import Drifts
from benchmarks.studies.common import clustered_mean, count, print_table, read_recordings
from benchmarks.studies.prices import simulated, trending
from benchmarks.studies.season import Career, play_season
from benchmarks.studies.styles import Busy, Honest, Lottery, OneMarketEdge, Patient

STYLES = (Honest, Busy, Patient, Lottery, OneMarketEdge)
_SPLITS = ("market", "side", "strategy")
_LABELS = ("a", "b", "c")
_MANY_MARKETS = 16


def named(career: Career, drifts: Drifts, chance: random.Random) -> set[str]:
    """The splits in which its review names a difference. Each trade gets a strategy label at random."""
    totals = Totals()
    for facts in career.finished:
        totals.count(facts, chance.choice(_LABELS))
    return {split for split, _ in named_differences(totals, drifts)}


def play(histories: Iterable[History], twins: int, seed: int) -> dict[str, list[tuple[int, set[str]]]]:
    rules, chance, found = load_rulebook(), random.Random(seed), defaultdict(list)
    for league, history in enumerate(histories, seed):
        drifts = drifts_in(history)
        for career in play_season(history, rules, STYLES, twins, league, funding=True, is_scored=False):
            found[career.style.name].append((league, named(career, drifts, chance)))
    return found


def rows(prices: str, found: dict[str, list[tuple[int, set[str]]]], *, has_error: bool = True) -> Iterator[list[str]]:
    """One row for all the agents with no skill, with the worst of their styles, and the control beside it."""
    control = found.pop(OneMarketEdge.name)
    blind = [each for group in found.values() for each in group]

    def percent(group: Sequence[tuple[int, set[str]]], splits: Iterable[str] = _SPLITS) -> float:
        return 100 * sum(not named.isdisjoint(splits) for _, named in group) / len(group)

    overall = clustered_mean((league, bool(named)) for league, named in blind)
    yield [
        prices,
        str(len(blind)),
        overall.show(1, 100, "") if has_error else f"{overall.mean * 100:.1f}",
        *(f"{percent(blind, [split]):.1f}" for split in _SPLITS),
        f"{max(map(percent, found.values())):.1f}",
        f"{percent(control, ['market']):.0f}",
    ]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="recordings of one-minute bars")
    parser.add_argument("--leagues", type=count, default=16, help="a quarter as many for the larger and recorded ones")
    parser.add_argument("--twins", type=count, default=8, help="agents of each style in a league")
    parser.add_argument("--days", type=count, default=30)
    parser.add_argument("--seed", type=count, default=1)
    given = parser.parse_args(arguments)
    recordings, days, seed, fewer = (
        read_recordings(parser, given.folders),
        given.days,
        given.seed,
        -(-given.leagues // 4),
    )
    simulations = {
        "Simulated": simulated(given.leagues, days, seed),
        "Trending": trending(simulated(given.leagues, days, seed)),
        f"Simulated, {_MANY_MARKETS} markets, {3 * days} days": simulated(fewer, 3 * days, seed, _MANY_MARKETS),
    }
    table = [row for name, each in simulations.items() for row in rows(name, play(each, given.twins, seed))]
    for history in recordings:
        table += rows(history.label, play([history] * fewer, given.twins, seed), has_error=False)
    print_table(["Prices", "Agents", "Told", "Market", "Side", "Strategy", "Worst style", "Control"], table)


if __name__ == "__main__":
    main()
