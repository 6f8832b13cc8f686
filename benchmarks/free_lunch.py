"""Whether random orders of any kind gain from the way that the engine fills them. See docs/calibration.md.

python -m benchmarks.free_lunch [FOLDER ...] [--plans] [--moments N] [--seed N]
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

from app.engine.rulebook import Rulebook
from app.engine.times import DAY_MS
from app.market.history import History
from app.market.simulated import Simulation
from app.rulebooks import load_rulebook
from benchmarks.studies.common import clustered_mean, count, print_table, read_recordings, without_costs
from benchmarks.studies.episodes import Episode, as_quotes, bar_episodes, inside_four_quotes
from benchmarks.studies.random_orders import PLANS, RECIPES, Recipe, Result, by_recipe, gaining, tipped, trade_episodes

_SIMULATED_DAYS = 30
_QUOTES_A_LEG = 10
_HEADER = ["Prices", "Costs", "Trades", "Mean R", "Kinds that gain", "Best kind", "Its R", "Its basis points"]


def summary(prices: str, costs: str, results: Sequence[Result]) -> list[str]:
    if not results:
        return [prices, costs, "0", *[""] * (len(_HEADER) - 3)]
    traded = {recipe: r for recipe, r in by_recipe(results).items() if r.size}
    best = max(traded, key=lambda recipe: traded[recipe].mean)
    return [
        prices,
        costs,
        f"{len(results):,}",
        clustered_mean((each.cluster, each.r) for each in results).show(),
        str(len(gaining(results))),
        str(best),
        traded[best].show(),
        clustered_mean((each.cluster, each.basis_points) for each in results if each.recipe == best).show(1),
    ]


def bar_rows(
    history: History, rules: Rulebook, recipes: Sequence[Recipe], moments: int, seed: int
) -> Iterator[list[str]]:
    for prices, episodes in (
        (history.label, bar_episodes(history, moments, seed)),
        ("the same, wild", bar_episodes(history, moments // 2, seed, wild=True)),
    ):
        yield summary(prices, "yes", trade_episodes(episodes, rules, recipes))
        yield summary(prices, "no", trade_episodes(episodes, without_costs(rules), recipes))


def control_rows(episodes: Sequence[Episode], rules: Rulebook, recipes: Sequence[Recipe]) -> Iterator[list[str]]:
    """Leaks put in on purpose, to show how large one must be for the study to find it."""
    free = without_costs(rules)
    yield summary("Control: next bar known", "no", tipped(trade_episodes(episodes, free, recipes)))
    four = map(inside_four_quotes, episodes)
    yield summary("Control: bar as four quotes", "no", tipped(trade_episodes(four, free, recipes)))
    joined = (as_quotes(each, _QUOTES_A_LEG) for each in episodes)
    yield summary("Control: bar as straight lines", "no", trade_episodes(joined, free, recipes))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="recordings of one-minute bars")
    parser.add_argument("--plans", action="store_true", help="trade plans, in place of a stop and a target")
    parser.add_argument("--moments", type=count, default=800, help="for each set of prices")
    parser.add_argument("--seed", type=count, default=1)
    given, rules = parser.parse_args(arguments), load_rulebook()
    recordings, recipes = read_recordings(parser, given.folders), PLANS if given.plans else RECIPES
    simulated = Simulation(given.seed, 0).between(0, _SIMULATED_DAYS * DAY_MS)

    def rows() -> Iterator[list[str]]:
        for history in [*recordings, simulated]:
            yield from bar_rows(history, rules, recipes, given.moments, given.seed)
        yield from control_rows(bar_episodes(simulated, given.moments // 2, given.seed), rules, recipes)

    print_table(_HEADER, rows())


if __name__ == "__main__":
    main()
