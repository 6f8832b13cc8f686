"""Scoring the league: the midnights that are due, or everything so far."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence

from app.engine.money import plain
from app.engine.prices import Quote
from app.engine.rulebook import Rulebook
from app.engine.times import DAY_MS, rfc3339
from app.runtime.nightly.dossiers import Dossier, Dossiers
from app.runtime.nightly.quotes import basket_of, stored_quotes
from app.scoring.crowd import crowd
from app.scoring.evidence import confirmed
from app.scoring.ranking import Entrant, rank
from app.scoring.skill import Record, Score, score_agents
from app.store.database import Database
from app.store.marks import Basket, basket_at
from app.store.nights import (
    Night,
    begin_night,
    last_recorded_ms,
    latest_night,
    next_midnight_to_score,
    publish_night,
    sole_scorer,
)
from app.store.scores import Result, Standing, changed_results, drop_old_standings, write_night_rows
from app.store.tables.scores import NightRow

log = logging.getLogger(__name__)

_AGENTS_IN_A_WRITE = 200
# SQLite's lock is not fair: a waiting writer only tries again every few milliseconds, and must find it free.
_PAUSE_BETWEEN_WRITES_S = 0.03


def score_midnight(database: Database, rules: Rulebook, midnight_ms: int, quotes: Mapping[str, Quote]) -> None:
    """Scores each midnight up to this one that has not been scored, with open trades at the quotes given."""
    with sole_scorer(database):
        _catch_up(database, rules, midnight_ms, quotes)


def score_now(database: Database, rules: Rulebook, now_ms: int) -> Night:
    """Scores everything that has finished, after any midnight that is due. It stands in for no later midnight."""
    with sole_scorer(database):
        quotes = stored_quotes(database, fresh_at_ms=now_ms)
        with database.reading() as session:
            cutoff_ms = max(now_ms, last_recorded_ms(session) + 1)
        _catch_up(database, rules, cutoff_ms, quotes)
        return _score(database, rules, cutoff_ms, quotes, basket_of(quotes, rules), scheduled=False)


def _catch_up(database: Database, rules: Rulebook, until_ms: int, quotes: Mapping[str, Quote]) -> None:
    with database.reading() as session:
        first_ms = next_midnight_to_score(session)
    for midnight_ms in () if first_ms is None else range(first_ms, until_ms + 1, DAY_MS):
        with database.reading() as session:
            basket = basket_at(session, midnight_ms)
        _score(database, rules, midnight_ms, quotes, basket, scheduled=True)


def _score(
    database: Database, rules: Rulebook, cutoff_ms: int, quotes: Mapping[str, Quote], basket: Basket, *, scheduled: bool
) -> Night:
    row = NightRow(state="running", cutoff_ms=cutoff_ms, scheduled=scheduled, rulebook=rules.edition)
    row.btc, row.eth = (None if price is None else plain(price) for price in (basket.btc, basket.eth))
    with database.writing() as session:
        night = begin_night(session, row)
        previous = latest_night(session)

    dossiers: list[Dossier] = []

    def records() -> Iterator[Record]:
        """Records are large, so they stream through the scoring and only the dossiers are kept."""
        for dossier, record in Dossiers(database, rules, night, quotes):
            dossiers.append(dossier)
            yield record

    scores = list(score_agents(records(), rules.scoring))
    standings = _standings(dossiers, scores, rules)
    _publish(database, night, previous, standings)
    log.debug("Scored %d agents as of %s", len(standings), rfc3339(cutoff_ms))
    return night


def _standings(
    dossiers: Sequence[Dossier], scores: Sequence[Score], rules: Rulebook
) -> list[tuple[int, tuple[int | None, Standing]]]:
    """What depends on everyone at once. A delisted agent holds no rank and no Confirmed mark."""
    entrants = [
        Entrant(dossier.agent.id, score, dossier.agent.joined_ms, 0)
        for dossier, score in zip(dossiers, scores, strict=True)
    ]
    order = [entrant.agent for entrant in rank(entrants, rules.scoring).ranked]
    listed = {dossier.agent.id for dossier in dossiers if not dossier.agent.delisted}
    places = {agent: place for place, agent in enumerate(order, 1)}
    ranks = {agent: place for place, agent in enumerate((agent for agent in order if agent in listed), 1)}
    evidence = {entrant.agent: entrant.score.evidence or 0 for entrant in entrants if entrant.agent in listed}
    marked = confirmed(evidence, sum(dossier.ever_traded for dossier in dossiers))

    standings = []
    for dossier, score, moves in zip(dossiers, scores, crowd([each.week for each in dossiers]), strict=True):
        agent = dossier.agent.id
        result = Result(
            head=dossier.head,
            score=score,
            model_cost=dossier.model_cost,
            equity=dossier.equity,
            rank=ranks.get(agent),
            confirmed=agent in marked,
            crowd=moves,
            open_quotes=dossier.open_quotes,
        )
        standings.append(
            (agent, (places.get(agent), Standing(result, dossier.sparkline, dossier.figures, dossier.strategies)))
        )
    return standings


def _publish(
    database: Database,
    night: Night,
    previous: Night | None,
    standings: Sequence[tuple[int, tuple[int | None, Standing]]],
) -> None:
    for start in range(0, len(standings), _AGENTS_IN_A_WRITE):
        some = dict(standings[start : start + _AGENTS_IN_A_WRITE])
        with database.reading() as session:
            results = changed_results(session, previous, {agent: each.result for agent, (_, each) in some.items()})
        with database.writing() as session:
            write_night_rows(session, night, results, some)
        _make_way(len(some))
    with database.writing() as session:
        publish_night(session, night)
    while True:
        with database.writing() as session:
            dropped = drop_old_standings(session, night, _AGENTS_IN_A_WRITE)
        if not dropped:
            return
        _make_way(dropped)


def _make_way(rows_written: int) -> None:
    time.sleep(_PAUSE_BETWEEN_WRITES_S * rows_written / _AGENTS_IN_A_WRITE)
