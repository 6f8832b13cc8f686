"""How often `league-house practice` tells two agents apart: when neither has an edge, and when one has.

    python -m benchmarks.comparing [--histories 100] [--seed 1]

Prices are simulated. The episodes and the verdicts come from the command's own code. The trades are worked out here
with numpy, without costs, because the engine would take days over so many, and costs are a real difference.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from agents_house.practice.episodes import Episode, choose_episodes
from agents_house.practice.plan import Outcome
from agents_house.practice.summary import compare_all, summarise_agent
from app.engine.money import ZERO
from app.engine.times import DAY_MS, MINUTE_MS
from app.market.simulated import COINS, Simulation, random_stream
from app.scoring.paired import LEVEL
from app.signals.columns import Columns, Floats, Integers

# An agent may enter in the first half of each block of minutes, and leaves before its end.
BLOCK, HELD = 240, 120
EPISODE_DAYS, LONG_DAYS, SHORT_DAYS = 7, 150, 30


class Style(NamedTuple):
    """`foresight` is the chance that it knows which side of a trade ends better. Else it buys with `long_share`."""

    stop: float = 0.01
    long_share: float = 0.5
    activity: float = 1.0
    foresight: float = 0.0


class Case(NamedTuple):
    name: str
    styles: tuple[Style, ...]
    episodes: int = 20
    history_days: int = LONG_DAYS


PLAIN, CASH = Style(), Style(activity=0)
TIGHT, LONG, SHORT, RARE = Style(stop=0.001), Style(long_share=1), Style(long_share=0), Style(0.001, activity=0.1)
NO_EDGE = (
    Case("Two alike", (PLAIN, PLAIN)),
    Case("Two alike, 5 episodes", (PLAIN, PLAIN), episodes=5),
    Case("Always long, and always short", (LONG, SHORT)),
    Case("A tight stop, and a wide one", (TIGHT, PLAIN)),
    Case("A tight stop and 4 trades a week, and no trades", (RARE, CASH)),
    Case("Any pair among seven styles", (PLAIN, PLAIN, TIGHT, LONG, SHORT, RARE, CASH)),
    Case("Two alike, overlapping in 30 days", (PLAIN, PLAIN), history_days=SHORT_DAYS),
)
PLANTED = tuple(
    Case(f"Knows the better side of {share:.0%} of its trades", (Style(foresight=share), PLAIN))
    for share in (0.1, 0.2, 0.3)
)


def trades(bars: Columns, style: Style, random: np.random.RandomState) -> tuple[Integers, Floats]:
    """Their times and their R. They depend on the time and not on the episode, as those of a rule do."""
    blocks = np.arange(0, len(bars) - BLOCK + 1, BLOCK)
    blocks = blocks[random.uniform(size=len(blocks)) < style.activity]
    rows = blocks + random.randint(BLOCK - HELD, size=len(blocks))
    entry = bars.open[rows]
    move = (bars.close[rows + HELD - 1] / entry - 1) / style.stop
    long_r = np.where(sliding_window_view(bars.low, HELD)[rows].min(axis=1) <= entry * (1 - style.stop), -1, move)
    short_r = np.where(sliding_window_view(bars.high, HELD)[rows].max(axis=1) >= entry * (1 + style.stop), -1, -move)
    knows, buys = random.uniform(size=(2, len(rows))) < [[style.foresight], [style.long_share]]
    return rows * MINUTE_MS, np.where(knows, np.maximum(long_r, short_r), np.where(buys, long_r, short_r))


def outcomes(times_ms: Integers, rs: Floats, episodes: list[Episode]) -> Iterator[Outcome]:
    """Each trade risks 1% of the first equity."""
    for episode in episodes:
        own = rs[slice(*times_ms.searchsorted([episode.start_ms, episode.end_ms]))]
        yield Outcome(float(own.sum()), len(own), float(own.sum()), None, ZERO, 0, 0, 0, "simulated prices")


def study(cases: tuple[Case, ...], histories: int, repeats: int, seed: int) -> dict[Case, Counter[str]]:
    """Counts the comparisons, those in which some pair was told apart, those that the first won, and its trades."""
    counts: dict[Case, Counter[str]] = {case: Counter() for case in cases}
    for history in range(histories):
        simulation = Simulation(seed * 10**6 + history, 0, COINS[2:3], steps_a_minute=1)
        (series,) = simulation.between(0, LONG_DAYS * DAY_MS).series.values()
        bars, random = series.columns(), random_stream(seed, history)
        for case in cases * repeats:
            span = 0, case.history_days * DAY_MS
            episodes = choose_episodes([span], case.episodes, EPISODE_DAYS, int(random.randint(10**9)))
            played = (dict(enumerate(outcomes(*trades(bars, style, random), episodes))) for style in case.styles)
            agents = [summarise_agent(str(number), (), each, episodes) for number, each in enumerate(played)]
            verdicts = [pair.verdict for pair in compare_all(agents, episodes)]
            is_apart = bool({"first", "second"} & set(verdicts))
            counts[case].update(all=1, apart=int(is_apart), first=int(verdicts[0] == "first"), trades=agents[0].trades)
            counts[case]["micro_r"] += round(sum(each.sum_r for each in agents[0].results if each) * 1e6)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--histories", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    for case, count in study(NO_EDGE + PLANTED, options.histories, 10, options.seed).items():
        share = count["apart" if case in NO_EDGE else "first"] / count["all"]
        error, average_r = (share * (1 - share) / count["all"]) ** 0.5, count["micro_r"] / 1e6 / count["trades"]
        print(f"{case.name}: {share:.1%} ± {error:.1%} of {count['all']:,}. The first's average R is {average_r:+.3f}")
    print(f"The stated level is {LEVEL:.0%}.")


if __name__ == "__main__":
    main()
