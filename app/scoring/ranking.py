"""The order of the leaderboard."""

from collections.abc import Iterable

from msgspec import Struct

from app.engine.rulebook import Scoring
from app.scoring.skill import Score


class Entrant(Struct, frozen=True):
    # Unique. It settles a tie that nothing else does, so that the order never depends on the input's.
    agent: int | str
    score: Score
    joined_ms: int
    return_pct: float


class Board(Struct, frozen=True):
    """`ranked[0]` has rank 1, and no two share a rank."""

    ranked: list[Entrant]
    sampling: list[Entrant]


def rank(entrants: Iterable[Entrant], rules: Scoring) -> Board:
    def by_skill(entrant: Entrant) -> tuple[bool, float, int]:
        score = entrant.score
        return rules.strict and bool(score.flags), -(score.skill or 0), -score.trades

    # Sorting is stable, so this order settles the ties of the two below.
    earliest_first = sorted(entrants, key=lambda entrant: (entrant.joined_ms, entrant.agent))
    ranked = [entrant for entrant in earliest_first if entrant.score.skill is not None]
    sampling = [entrant for entrant in earliest_first if entrant.score.skill is None]
    return Board(sorted(ranked, key=by_skill), sorted(sampling, key=lambda entrant: -entrant.return_pct))
