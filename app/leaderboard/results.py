"""A scoring run's table of results. It comes from the store alone, and later prices do not change it."""

from msgspec.structs import asdict
from sqlmodel import Session

from app.contract.exports import ResultLine
from app.engine.rulebook import Rulebook
from app.engine.times import rfc3339
from app.store.queries.marks import baskets_at_joining
from app.store.queries.nights import Night
from app.store.queries.scores import standings_in_order
from app.views.fields import same_fields
from app.views.scores import score_view


def results_of(session: Session, rules: Rulebook, night: Night, limit: int | None = None) -> list[ResultLine]:
    """Ranked agents come first. Ranks count only the agents that are listed now."""
    lines = []
    for index, (agent, placed) in enumerate(standings_in_order(session, night, limit), 1):
        result, start = placed.standing.result, baskets_at_joining(session, [agent.id])[agent.id]
        score = score_view(night, result, start, rules.joined_under(agent.id))
        line = ResultLine(
            rank=None if placed.place is None else index,
            **same_fields(ResultLine, agent),
            joined_at=rfc3339(agent.joined_ms),
            buy_and_hold_pct=start.gain_pct(night.basket),
            flags=" ".join(score.flags),
            cautions=" ".join(score.cautions),
            model_cost=result.model_cost,
            **same_fields(ResultLine, score, but=("rank", "flags", "cautions")),
            **asdict(placed.standing.figures),
            head_seq=result.head.seq,
            head_hash=result.head.hash,
            **asdict(result.calls),
        )
        lines.append(line)
    return lines
