"""What picking the best of many agents cannot flatter: the record afterwards, and the count that luck would give."""

from collections.abc import Iterable

from app.engine.rulebook import Scoring
from app.engine.times import rfc3339
from app.scoring.skill import Score
from app.scoring.trades import MILLION, Trade
from skill_league.types.standings import SinceCandidate


def since_candidate(at_ms: int, finished: Iterable[Trade] = ()) -> SinceCandidate:
    """`at_ms` is the cut-off of the agent's first scoring as a Candidate."""
    later = [trade.r_millionths for trade in finished if trade.opened_ms is not None and trade.opened_ms >= at_ms]
    return SinceCandidate(rfc3339(at_ms), len(later), sum(later) / (len(later) * MILLION) if later else None)


def candidates_by_luck(scores: Iterable[Score], rules: Scoring) -> float:
    """With no edge, the range of an agent that has traded enough still lies above zero as often as it misses below."""
    eligible = sum(score.skill is not None and score.trading_days >= rules.candidate_days for score in scores)
    return float(eligible * (1 - rules.range_share) / 2)
