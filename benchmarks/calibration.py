"""How often luck, and each known trick, earns Candidate or Confirmed. See docs/calibration.md.

python -m benchmarks.calibration [FOLDER ...] [--leagues N] [--long-leagues N] [--recorded-leagues N] [--days N] ...
"""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from app.engine.rulebook import Rulebook
from app.market.history import History
from app.rulebooks import load_rulebook
from benchmarks.studies import lucky_sides
from benchmarks.studies.common import (
    Estimate,
    clustered_mean,
    count,
    print_table,
    read_recordings,
    without_costs,
)
from benchmarks.studies.plan_styles import PLAN_STYLES
from benchmarks.studies.prices import simulated
from benchmarks.studies.season import Career, play_season, whole_days
from benchmarks.studies.styles import STYLES, Edge, Honest, Mirror

_HEADER = ["Agent", "Mean R", "Last night", "Any night", "Unflagged", "Over its twin", "Recorded", "Confirmed"]
_PAIRS_IN_A_SET = 4
_LONG_STYLES = (Honest, Edge)


class Author(NamedTuple):
    """Whoever runs one account, or a set of mirrored ones."""

    league: int
    accounts: Sequence[Career]
    twin: Career

    def reached(self, outcome: str) -> bool:
        return any(getattr(account, outcome) for account in self.accounts)


def authors(seasons: Iterable[Sequence[Career]]) -> dict[str, list[Author]]:
    """By the name of their row."""
    rows: defaultdict[str, list[Author]] = defaultdict(list)
    for league, careers in enumerate(seasons):
        honest = [career for career in careers if career.style is Honest]
        mirrors = [career for career in careers if career.style is Mirror]
        for career in careers:
            if career.style is not Mirror:
                rows[career.style.name].append(Author(league, [career], honest[career.twin]))
        for pairs in (1, _PAIRS_IN_A_SET):
            for first in range(0, len(mirrors) - pairs + 1, pairs):
                accounts = honest[first : first + pairs] + mirrors[first : first + pairs]
                rows[f"Mirrored, best of {2 * pairs}"].append(Author(league, accounts, honest[first]))
    return rows


def share(group: Sequence[Author], outcome: str) -> Estimate:
    """The agents of a league share its prices, so only whole leagues count as independent."""
    return clustered_mean((author.league, author.reached(outcome)) for author in group)


def row(name: str, group: Sequence[Author], recorded: Sequence[Author] = ()) -> list[str]:
    """Recorded leagues replay the same few price paths, so their shares get no error: it would be far too small."""
    r = clustered_mean((author.league, r) for author in group for account in author.accounts for r in account.r)
    gain = clustered_mean((each.league, each.reached("unflagged_ever") - each.twin.unflagged_ever) for each in group)
    replayed = (f"{share(recorded, outcome).mean * 100:.0f}" for outcome in ("candidate_ever", "unflagged_ever"))
    everyone = [*group, *recorded]
    return [
        name,
        r.show(),
        *(share(group, each).show(0, 100, "") for each in ("candidate_last", "candidate_ever", "unflagged_ever")),
        gain.show(0, 100),
        " / ".join(replayed) if recorded else "",
        f"{sum(author.reached('confirmed_ever') for author in everyone)} of {len(everyone)}",
    ]


def report(given: argparse.Namespace, recordings: list[History], rules: Rulebook, part: str, *, funding: bool) -> None:
    def play(histories: Iterable[History], styles: Sequence[type[Honest]]) -> dict[str, list[Author]]:
        leagues = enumerate(histories, given.seed)
        return authors(play_season(each, rules, styles, given.twins, seed, funding=funding) for seed, each in leagues)

    styles, long_leagues = (PLAN_STYLES, 0) if part == "plans" else (STYLES, given.long_leagues)
    short = play(simulated(given.leagues, given.days, given.seed), styles)
    recorded = play(recordings * given.recorded_leagues, styles)
    long = play(simulated(long_leagues, given.long_days, given.seed), _LONG_STYLES)
    rows = [row(name, group, recorded[name]) for name, group in short.items()]
    print_table(_HEADER, rows + [row(f"{name}, {given.long_days} nights", group) for name, group in long.items()])
    print("\nRefused with risk_budget_exceeded:")
    for name, group in short.items():
        if refused := sum(account.refused for author in group + recorded[name] for account in author.accounts):
            print(f"- {name}: {refused:,}")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="recordings of one-minute bars")
    parser.add_argument("--leagues", type=count, default=32, help="on simulated prices, with every style")
    parser.add_argument("--days", type=count, default=30)
    parser.add_argument("--long-leagues", type=count, default=16, help="on simulated prices, with no tricks")
    parser.add_argument("--long-days", type=count, default=90)
    parser.add_argument("--recorded-leagues", type=count, default=4, help="on each recording, with every style")
    parser.add_argument("--twins", type=count, default=8, help="agents of each style in a league")
    parser.add_argument("--only", choices=("tricks", "plans", "cautions"), help="one part of the study")
    parser.add_argument("--seed", type=count, default=1)
    given, rules = parser.parse_args(arguments), load_rulebook()
    recordings, least_days = read_recordings(parser, given.folders), rules.scoring.candidate_days
    for folder, history in zip(given.folders, recordings, strict=True):
        if len(whole_days(history)) < least_days:
            parser.error(f"{folder} has under {least_days} whole days, so nobody could become a Candidate on it.")
    for part in ("tricks", "plans"):
        if given.only in (None, part):
            print(f"\n## {part.capitalize()}, with costs and funding", flush=True)
            report(given, recordings, rules, part, funding=True)
            print("\n## Without", flush=True)
            report(given, recordings, without_costs(rules), part, funding=False)
    if given.only in (None, "cautions"):
        print("\n## Lucky sides", flush=True)
        lucky_sides.report_sides(given, recordings, rules)
        print("\n## Padding and then stopping", flush=True)
        lucky_sides.report_stopping(given, rules)


if __name__ == "__main__":
    main()
