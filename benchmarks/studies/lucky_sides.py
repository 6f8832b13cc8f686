"""Whether the cautions catch a lucky side and an agent that stops, and what they cost one with a real edge."""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from app.engine.rulebook import Rulebook
from app.market.history import History
from app.market.series import CLOSE, OPEN
from benchmarks.studies.common import Estimate, clustered_mean, print_table
from benchmarks.studies.prices import simulated, trending
from benchmarks.studies.season import Career, play_season
from benchmarks.studies.styles import Busy, Edge, Honest, LightPadding, Patient, SlowPadding, one_sided

# Each career with the number of its league.
Group = list[tuple[int, Career]]

_BLIND = (Honest, Busy, Patient)


def market_move(history: History) -> float:
    return fmean(float(each.ticks[-1, CLOSE] / each.ticks[0, OPEN]) - 1 for each in history.series.values())


def play_sides(histories: Iterable[History], rules: Rulebook, twins: int, seed: int) -> dict[str, Group]:
    """The one-sided agents all hold the side that the markets will in fact take. The other side is never ahead."""
    groups: defaultdict[str, Group] = defaultdict(list)
    for league, history in enumerate(histories):
        styles = [*(one_sided(style, 1 if market_move(history) > 0 else -1) for style in _BLIND), Edge]
        for career in play_season(history, rules, styles, twins, seed + league, funding=True):
            groups[career.style.name].append((league, career))
    return groups


def share(group: Group, outcome: str) -> Estimate:
    return clustered_mean((league, getattr(career, outcome)) for league, career in group)


def report_sides(given: argparse.Namespace, recordings: Sequence[History], rules: Rulebook) -> None:
    def rows(prices: str, histories: Iterable[History], *, has_error: bool = True) -> Iterable[list[str]]:
        for name, group in play_sides(histories, rules, given.twins, given.seed).items():
            shares = [share(group, outcome) for outcome in ("candidate_last", "unflagged_last", "clean_last")]
            shown = [each.show(1, 100, "") if has_error else f"{each.mean * 100:.1f}" for each in shares]
            yield [prices, name, str(len(group)), *shown]

    table = list(rows("Trending", trending(simulated(given.leagues, given.days, given.seed))))
    for history in recordings:
        prices = f"{history.label}, {market_move(history):+.0%}"
        table += rows(prices, [history] * 2 * given.recorded_leagues, has_error=False)
    print_table(["Prices", "Agent", "Agents", "Candidate", "No flag", "No flag or caution"], table)


def report_stopping(given: argparse.Namespace, rules: Rulebook) -> None:
    table = []
    for leagues, days in ((given.leagues, given.days), (given.long_leagues, given.long_days)):
        groups: defaultdict[type[Honest], Group] = defaultdict(list)
        for league, history in enumerate(simulated(leagues, days, given.seed)):
            styles = (Honest, LightPadding, SlowPadding)
            for career in play_season(history, rules, styles, given.twins, given.seed + league, funding=True):
                groups[career.style].append((league, career))
        for style, group in groups.items():
            row = [f"{style.name}, {days} nights", share(group, "unflagged_last").show(1, 100, "")]
            for outcome in ("clean_last", "clean_ever", "clean_share_of_nights"):
                pairs = zip(group, groups[Honest], strict=True)
                gain = clustered_mean(
                    (n, getattr(own, outcome) - getattr(twin, outcome)) for (n, own), (_, twin) in pairs
                )
                row.append(share(group, outcome).show(1, 100, "") if style is Honest else gain.show(1, 100))
            table.append(row)
    print_table(["Agent", "No flag, last night", "Last night", "Any night", "Share of nights"], table)
