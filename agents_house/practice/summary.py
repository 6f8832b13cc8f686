"""A comparison's findings: each agent's figures, and which pairs can be told apart."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import combinations

from msgspec import Struct

from agents_house.practice.episodes import Episode, independent_count
from agents_house.practice.plan import Outcome
from app.engine.money import ZERO
from app.scoring.paired import Estimate, Verdict, compare_paired, estimate

# Student's range holds from two episodes on, though it is then very wide.
_FEWEST_EPISODES = 2


class AgentSummary(Struct, frozen=True):
    """`return_pct` is the mean of an episode. `results` has a place for each episode, null where it was not played."""

    name: str
    markets: tuple[str, ...]
    episodes: int
    trades: int
    average_r: Estimate | None
    return_pct: Estimate | None
    cost: Decimal
    model_calls: int
    failed_calls: int
    unreadable_calls: int
    results: list[Outcome | None]


class PairSummary(Struct, frozen=True):
    """The first's return less the second's, in percentage points an episode, over the episodes that both played."""

    first: str
    second: str
    episodes: int
    difference: float | None
    low: float | None
    high: float | None
    verdict: Verdict
    says: str


def summarise_agent(
    name: str, markets: tuple[str, ...], outcomes: Mapping[int, Outcome], episodes: Sequence[Episode]
) -> AgentSummary:
    played = [outcomes[index] for index in sorted(outcomes)]
    independent = independent_count([episodes[index] for index in outcomes])

    def with_range(values: list[float]) -> Estimate:
        return estimate(values, independent=independent, fewest=_FEWEST_EPISODES)

    average_r = None
    if trades := sum(each.trades for each in played):
        # Average R is a ratio of two sums. These values have its mean and, to first order, its variance.
        mean, usual_trades = sum(each.sum_r for each in played) / trades, trades / len(played)
        average_r = with_range([mean + (each.sum_r - mean * each.trades) / usual_trades for each in played])
        if sum(each.trades > 0 for each in played) < _FEWEST_EPISODES:
            average_r = Estimate(mean, None, None)
    return AgentSummary(
        name=name,
        markets=markets,
        episodes=len(played),
        trades=trades,
        average_r=average_r,
        return_pct=with_range([each.return_pct for each in played]) if played else None,
        cost=sum((each.cost for each in played), ZERO),
        model_calls=sum(each.model_calls for each in played),
        failed_calls=sum(each.failed_calls for each in played),
        unreadable_calls=sum(each.unreadable_calls for each in played),
        results=[outcomes.get(index) for index in range(len(episodes))],
    )


def compare_all(agents: Sequence[AgentSummary], episodes: Sequence[Episode]) -> list[PairSummary]:
    pairs = list(combinations(agents, 2))
    return [_compare(first, second, episodes, len(pairs)) for first, second in pairs]


def _compare(first: AgentSummary, second: AgentSummary, episodes: Sequence[Episode], pairs: int) -> PairSummary:
    both = [
        (episode, one.return_pct, other.return_pct)
        for episode, one, other in zip(episodes, first.results, second.results, strict=True)
        if one and other
    ]
    found = compare_paired(
        [one for _, one, _ in both],
        [other for _, _, other in both],
        pairs=pairs,
        independent=independent_count([episode for episode, _, _ in both]),
        fewest=_FEWEST_EPISODES,
    )
    says = {
        "first": f"{first.name} did better",
        "second": f"{second.name} did better",
        "cannot_be_told_apart": "cannot be told apart",
        "too_few_periods": "cannot be told apart: too few separate episodes",
    }[found.verdict]
    difference = found.difference if both else None
    return PairSummary(first.name, second.name, len(both), difference, found.low, found.high, found.verdict, says)
