"""The order of the leaderboard, by the figure that the rulebook names."""

from collections.abc import Iterable

from msgspec import Struct

from app.engine.rulebook import Rulebook
from app.engine.times import DAY_MS
from app.scoring.returns import Returns
from app.scoring.skill import Score


class Entrant(Struct, frozen=True):
    """Of `score` and `returns`, only the one that holds the rulebook's figure is needed."""

    # The final tie-break, so that the order never depends on the input's.
    agent: int
    joined_ms: int
    score: Score | None = None
    returns: Returns | None = None
    # Its model never gave a readable answer and it never traded, so its return is no result.
    never_played: bool = False


def ranked_from_ms(joined_ms: int, rules: Rulebook) -> int:
    """The time from which an agent can be ranked. Days before a contest's start do not count."""
    return max(joined_ms, rules.dates.start_ms or 0) + rules.ranking.min_days * DAY_MS


def ranking_pct(returns: Returns, rules: Rulebook) -> float | None:
    """The figure of a rulebook that ranks by a return."""
    return returns.return_pct if rules.ranking.figure == "return" else returns.cost_adjusted_pct


def rank(entrants: Iterable[Entrant], rules: Rulebook, as_of_ms: int) -> list[int]:
    """The agents that have a rank, from rank 1 on. No two share one: a tie goes to the earlier to join."""
    merits = (
        (merit, entrant.joined_ms, entrant.agent)
        for entrant in entrants
        if ranked_from_ms(entrant.joined_ms, rules) <= as_of_ms and (merit := _merit(entrant, rules)) is not None
    )
    return [agent for _, _, agent in sorted(merits)]


def _merit(entrant: Entrant, rules: Rulebook) -> tuple[float, ...] | None:
    """The sort key, lowest first, or None if the ranking figure is not known."""
    score, returns = entrant.score, entrant.returns
    if rules.ranking.figure == "skill":
        if score is None or score.skill is None:
            return None
        return rules.scoring.strict and bool(score.flags), -score.skill, -score.trades
    figure = None if returns is None or entrant.never_played else ranking_pct(returns, rules)
    return None if figure is None else (-figure,)
