"""What a scoring run stores for each agent: a result for its history, and a standing for the pages."""

from collections.abc import Collection, Mapping
from decimal import Decimal
from functools import cache
from typing import Any

import msgspec
import sqlalchemy
from msgspec import Struct
from sqlalchemy import ColumnElement, Executable, ScalarSelect, bindparam, true
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, delete, func, or_, select

from app.contract.standings import ClosingQuote, SinceCandidate, StrategyView
from app.engine.codec import encode
from app.scoring.figures import Figures
from app.scoring.model_calls import NO_CALLS, ModelCalls
from app.scoring.skill import Score
from app.store.db.bulk import insert_rows, select_rows
from app.store.ledger import Head
from app.store.queries.agents import Agent, agent_of
from app.store.queries.marks import Basket
from app.store.queries.nights import IS_PUBLISHED, Night
from app.store.tables.agents import AgentRow
from app.store.tables.scores import CandidateRow, NightRow, ScoreRow, StandingRow


class Result(Struct, frozen=True, omit_defaults=True):
    """One agent's result in one run. No field changes for an agent that has never traded, so that adds no rows."""

    head: Head
    score: Score
    model_cost: Decimal
    equity: Decimal | None = None
    rank: int | None = None
    confirmed: bool = False
    crowd: float | None = None
    open_quotes: tuple[ClosingQuote, ...] = ()
    since_candidate: SinceCandidate | None = None
    calls: ModelCalls = NO_CALLS


class Summary(Struct, frozen=True):
    """The part of a standing that the leaderboard keeps in memory."""

    result: Result
    sparkline: tuple[float, ...]


class Standing(Summary, frozen=True):
    figures: Figures
    strategies: list[StrategyView]
    # Which midnight prices its timing needs, in this run and in every earlier one.
    markets: tuple[str, ...] = ()
    first_opened_ms: int = 0


class Placed(Struct, frozen=True):
    agent: int
    place: int | None
    standing: Standing


# SQLite uses the index for a comparison, and not for the bare column.
_IS_DELISTED = col(AgentRow.delisted) == true()

_NO_NIGHT_YET = 2**62

_decode_result = msgspec.json.Decoder(Result).decode
_decode_summary = msgspec.json.Decoder(Summary).decode
_decode_standing = msgspec.json.Decoder(Standing).decode


# Writing


def changed_results(session: Session, previous: Night | None, results: Mapping[int, Result]) -> dict[int, Result]:
    before = {} if previous is None else summaries(session, previous, results)
    return {agent: now for agent, now in results.items() if agent not in before or before[agent][1].result != now}


def write_night_rows(
    session: Session, night: Night, results: Mapping[int, Result], standings: Collection[Placed]
) -> None:
    insert_rows(session, ScoreRow, [(agent, night.id, encode(each).decode()) for agent, each in results.items()])
    rows = [(night.id, each.agent, each.place, encode(each.standing).decode()) for each in standings]
    insert_rows(session, StandingRow, rows)


def add_candidates(session: Session, night: Night, agents: Collection[int]) -> None:
    """An agent that has been a Candidate before keeps its first night."""
    insert_rows(session, CandidateRow, [(agent, night.cutoff_ms) for agent in agents], replacing=("agent_id",))


def drop_old_standings(session: Session, night: Night, most: int) -> int:
    """Deletes up to `most` standings from before `night`, with any abandoned run's scores. Returns how many."""
    query = select(StandingRow.night_id, StandingRow.agent_id).where(StandingRow.night_id < night.id)
    keys = session.exec(query.order_by(col(StandingRow.night_id), col(StandingRow.agent_id)).limit(most)).all()
    if not keys:
        return 0
    old = keys[0][0]
    agents = [agent for each, agent in keys if each == old]
    session.exec(delete(StandingRow).where(col(StandingRow.night_id) == old, col(StandingRow.agent_id).in_(agents)))
    if session.get_one(NightRow, old).state != "published":
        session.exec(delete(ScoreRow).where(col(ScoreRow.night_id) == old, col(ScoreRow.agent_id).in_(agents)))
    return len(agents)


# Reading


def candidates_since(session: Session) -> dict[int, int]:
    return dict(session.exec(select(CandidateRow.agent_id, CandidateRow.since_ms)).all())


def summaries(session: Session, night: Night, agents: Collection[int]) -> dict[int, tuple[int | None, Summary]]:
    """Each agent's place and summary."""
    keys = [(night.id, agent) for agent in agents]
    rows = select_rows(session, StandingRow, ("night_id", "agent_id"), keys, ("agent_id", "place", "body"))
    return {agent: (place, _decode_summary(body)) for agent, place, body in rows}


def find_standing(session: Session, night: Night, agent: Agent) -> tuple[int | None, Standing | None]:
    """The agent's rank among those who are listed now, and its standing."""
    if (row := session.get(StandingRow, (night.id, agent.id))) is None:
        return None, None
    rank = None
    if row.place is not None and not agent.delisted:
        place = select(StandingRow.place).where(StandingRow.night_id == night.id, StandingRow.agent_id == AgentRow.id)
        delisted = session.exec(select(place.scalar_subquery()).select_from(AgentRow).where(_IS_DELISTED))
        rank = row.place - sum(other is not None and other < row.place for other in delisted)
    return rank, _decode_standing(row.body)


def standings_in_order(session: Session, night: Night, limit: int | None) -> list[tuple[Agent, Placed]]:
    """The listed agents that a run scored: the ranked in order, and then the rest in order of joining."""
    query = select(AgentRow, StandingRow).join(StandingRow, col(StandingRow.agent_id) == AgentRow.id)
    query = query.where(StandingRow.night_id == night.id, ~col(AgentRow.delisted))
    rows = session.exec(query.order_by(col(StandingRow.place).nulls_last(), col(AgentRow.id)).limit(limit))
    return [(agent_of(agent), Placed(row.agent_id, row.place, _decode_standing(row.body))) for agent, row in rows]


def results_before(session: Session, agent: int, before: int | None, limit: int) -> list[tuple[Night, Result]]:
    """Newest first: every midnight since the agent joined, and each other run that changed its result."""
    figures = {"agent": agent, "before": _NO_NIGHT_YET if before is None else before, "most": limit}
    return [
        (Night(night, cutoff_ms, scheduled, rulebook, Basket.of(btc, eth)), _decode_result(body))
        for night, cutoff_ms, scheduled, rulebook, btc, eth, body in session.connection().execute(_results(), figures)
        if body is not None
    ]


@cache
def _results() -> Executable:
    """Built once, because that costs more than running it."""
    is_own = col(ScoreRow.agent_id) == bindparam("agent")
    first = select(func.min(ScoreRow.night_id)).where(is_own).scalar_subquery()
    has_row = select(ScoreRow.night_id).where(is_own, ScoreRow.night_id == NightRow.id).exists()
    columns = (getattr(NightRow, name) for name in ("id", "cutoff_ms", "scheduled", "rulebook", "btc", "eth"))
    query = sqlalchemy.select(*columns, _result_in_force(is_own))
    query = query.where(IS_PUBLISHED, col(NightRow.id) >= first, or_(col(NightRow.scheduled), has_row))
    query = query.where(col(NightRow.id) < bindparam("before"))
    return query.order_by(col(NightRow.id).desc()).limit(bindparam("most"))


def _result_in_force(is_own: ColumnElement[bool]) -> ScalarSelect[Any]:
    own = aliased(NightRow)
    query = select(ScoreRow.body).join(own, col(own.id) == ScoreRow.night_id)
    query = query.where(is_own, col(ScoreRow.night_id) <= NightRow.id, own.state == "published")
    return query.order_by(col(ScoreRow.night_id).desc()).limit(1).correlate(NightRow).scalar_subquery()


def count_standings(session: Session, night: Night) -> tuple[int, int]:
    """How many agents were scored, and how many of them have a place."""
    query = select(func.count(), func.count(col(StandingRow.place))).where(StandingRow.night_id == night.id)
    scored, placed = session.exec(query).one()
    return scored, placed
