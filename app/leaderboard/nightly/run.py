"""Scoring the league: the midnights that are due, everything so far, or a contest's end."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool

from msgspec.structs import replace

from app.engine.prices import Quote
from app.engine.rulebook import Rulebook
from app.engine.times import DAY_MS, NEVER_MS, rfc3339
from app.leaderboard.nightly.quotes import basket_of, stored_quotes
from app.leaderboard.nightly.scoring_inputs import ScoringInput, ScoringInputs
from app.scoring.candidates import since_candidate
from app.scoring.crowd import crowd
from app.scoring.evidence import confirmed
from app.scoring.ranking import Entrant, rank
from app.scoring.skill import Level, Score, TradeTally, score_agents
from app.store.db.database import Database
from app.store.queries.contest import ended_at
from app.store.queries.marks import Basket, basket_at, write_marks
from app.store.queries.midnight_prices import adopt_midnight_prices, save_midnight_prices, unsaved_prices_in_history
from app.store.queries.nights import (
    Night,
    begin_night,
    final_night,
    is_result_due,
    last_recorded_ms,
    latest_night,
    next_midnight_to_score,
    publish_night,
    sole_scorer,
)
from app.store.queries.operator.erasing import drop_erased_labels
from app.store.queries.scores import (
    Placed,
    Result,
    Standing,
    add_candidates,
    changed_results,
    drop_old_standings,
    write_night_rows,
)
from app.store.queries.trading import all_accounts
from app.store.tables.scores import NightRow

# By this long after midnight its mark has been taken, and fills stamped just before it have been committed.
SETTLING_MS = 2000

_NICENESS = 5
_AGENTS_IN_A_WRITE = 200
# SQLite's lock is not fair: a waiting writer only tries again every few milliseconds, and must find it free.
_PAUSE_BETWEEN_WRITES_S = 0.03


class NotEnded(Exception):
    """A contest's time is up, but its positions have yet to be closed."""


def score_midnight(
    database: Database, rules: Rulebook, midnight_ms: int, quotes: Mapping[str, Quote], *, low_priority: bool = False
) -> None:
    """Scores what is due up to this time: each midnight, with open trades at the quotes given, and a contest's end."""
    with sole_scorer(database):
        _Scorer(database, rules, quotes, low_priority).catch_up(midnight_ms)


def score_now(database: Database, rules: Rulebook, now_ms: int, *, low_priority: bool = False) -> Night:
    """Scores any midnight that is due, and then everything finished so far. Later midnights still run.

    After a contest's end it returns the final scoring, or raises `NotEnded`.
    """
    time.sleep(max(0, SETTLING_MS - now_ms % DAY_MS) / 1000)
    with sole_scorer(database):
        quotes = stored_quotes(database, fresh_at_ms=now_ms)
        with database.reading() as session:
            cutoff_ms = max(now_ms, last_recorded_ms(session) + 1, ended_at(session) or 0)
        scorer = _Scorer(database, rules, quotes, low_priority)
        scorer.catch_up(cutoff_ms)
        if (end_ms := rules.dates.end_ms) is None or cutoff_ms < end_ms:
            return scorer.score(cutoff_ms, basket_of(quotes, rules), scheduled=False)
        with database.reading() as session:
            if (final := final_night(session, rules)) is None:
                raise NotEnded(
                    f"The contest ended at {rfc3339(end_ms)}, but its positions have not been closed yet. "
                    "The server does that, and then publishes the result: start it if it is not running."
                )
            return final


def score_unranked(database: Database, rules: Rulebook, cutoff_ms: int, basket: Basket) -> None:
    """Scores a practice run that has ended. Its caller has the store to itself."""
    _Scorer(database, rules, {}, low_priority=False, is_ranked=False).score(cutoff_ms, basket, scheduled=False)


@dataclass(frozen=True)
class _Scorer:
    database: Database
    rules: Rulebook
    quotes: Mapping[str, Quote]
    low_priority: bool
    is_ranked: bool = True

    def catch_up(self, until_ms: int) -> None:
        end_ms = self.rules.dates.end_ms or NEVER_MS
        with self.database.reading() as session:
            first_ms = next_midnight_to_score(session)
            is_end_due = end_ms <= until_ms and is_result_due(session, self.rules)
        for midnight_ms in () if first_ms is None else range(first_ms, min(until_ms + 1, end_ms), DAY_MS):
            with self.database.reading() as session:
                basket = basket_at(session, midnight_ms)
            self.score(midnight_ms, basket, scheduled=True)
        if is_end_due:
            self.score(end_ms, self._mark_the_end(end_ms), scheduled=True)

    def _mark_the_end(self, end_ms: int) -> Basket:
        """Takes the final equity mark. The stored accounts and prices are the end's, however late this runs."""
        quotes = stored_quotes(self.database, fresh_at_ms=0)
        fresh, last = basket_of(quotes, self.rules), basket_of(quotes, self.rules, fresh=False)
        basket = Basket(fresh.btc or last.btc, fresh.eth or last.eth)
        with self.database.writing() as session:
            write_marks(session, self.rules, end_ms, [each.account for each in all_accounts(session)], {}, basket)
        return basket

    def score(self, cutoff_ms: int, basket: Basket, *, scheduled: bool) -> Night:
        row = NightRow(state="running", cutoff_ms=cutoff_ms, scheduled=scheduled, rulebook=self.rules.edition)
        row.btc, row.eth = basket.as_text()
        with self.database.reading() as session:
            prices = unsaved_prices_in_history(session, cutoff_ms)
        with self.database.writing() as session:
            night = begin_night(session, row)
            save_midnight_prices(session, prices)
            adopt_midnight_prices(session, night)
            previous = latest_night(session)
        if self.low_priority:
            # Priority is per thread on Linux. The writing thread keeps its own, since orders wait for its lock.
            with ThreadPool(1) as thread:
                standings = thread.apply(self._compute_at_low_priority, (night,))
        else:
            standings = self._compute(night)
        if not self.is_ranked:
            standings = list(map(_unranked, standings))
        _publish(self.database, night, previous, standings)
        return night

    def _compute_at_low_priority(self, night: Night) -> list[Placed]:
        os.nice(max(0, _NICENESS - os.nice(0)))
        return self._compute(night)

    def _compute(self, night: Night) -> list[Placed]:
        all_inputs: list[ScoringInput] = []

        def records() -> Iterator[TradeTally]:
            """Tallies are large, so they stream through the scoring and only each `ScoringInput` is kept."""
            for inputs, record in ScoringInputs(self.database, self.rules, night, self.quotes):
                all_inputs.append(inputs)
                yield record

        scores = list(score_agents(records(), self.rules.scoring, self.rules.cautions))
        return _standings(all_inputs, scores, self.rules, night.cutoff_ms)


def _standings(
    all_inputs: Sequence[ScoringInput], scores: Sequence[Score], rules: Rulebook, as_of_ms: int
) -> list[Placed]:
    """Computes what compares agents: rank, crowd and Confirmed. A delisted agent has no rank and no mark."""
    entrants = [
        Entrant(
            inputs.agent.id,
            inputs.agent.joined_ms,
            score,
            inputs.returns,
            never_played=inputs.usage.calls.never_answered and not inputs.ever_traded,
        )
        for inputs, score in zip(all_inputs, scores, strict=True)
    ]
    order = rank(entrants, rules, as_of_ms)
    listed = {inputs.agent.id for inputs in all_inputs if not inputs.agent.delisted}
    places = {agent: place for place, agent in enumerate(order, 1)}
    ranks = {agent: place for place, agent in enumerate((agent for agent in order if agent in listed), 1)}
    evidence = {each.agent: each.score.evidence or 0 for each in entrants if each.score and each.agent in listed}
    marked = confirmed(evidence, sum(inputs.ever_traded for inputs in all_inputs))

    standings = []
    for inputs, score, moves in zip(all_inputs, scores, crowd([each.week for each in all_inputs]), strict=True):
        agent = inputs.agent.id
        first_night = since_candidate(as_of_ms) if score.level == Level.CANDIDATE else None
        result = Result(
            head=inputs.head,
            score=score,
            model_cost=inputs.usage.cost,
            calls=inputs.usage.calls,
            equity=inputs.equity,
            rank=ranks.get(agent),
            confirmed=agent in marked,
            crowd=moves,
            open_quotes=inputs.open_quotes,
            since_candidate=inputs.since_candidate or first_night,
        )
        standing = Standing(
            result, inputs.sparkline, inputs.figures, inputs.strategies, inputs.markets, inputs.first_opened_ms
        )
        standings.append(Placed(agent, places.get(agent), standing))
    return standings


def _unranked(placed: Placed) -> Placed:
    result = replace(placed.standing.result, rank=None, confirmed=False)
    return replace(placed, place=None, standing=replace(placed.standing, result=result))


def _publish(database: Database, night: Night, previous: Night | None, standings: Sequence[Placed]) -> None:
    for start in range(0, len(standings), _AGENTS_IN_A_WRITE):
        some = standings[start : start + _AGENTS_IN_A_WRITE]
        with database.reading() as session:
            results = changed_results(session, previous, {each.agent: each.standing.result for each in some})
        with database.writing() as session:
            write_night_rows(session, night, results, some)
            drop_erased_labels(session, [each.agent for each in some if each.standing.strategies])
        _make_way(len(some))
    with database.writing() as session:
        publish_night(session, night)
        add_candidates(session, night, [each.agent for each in standings if each.standing.result.since_candidate])
    while True:
        with database.writing() as session:
            dropped = drop_old_standings(session, night, _AGENTS_IN_A_WRITE)
        if not dropped:
            return
        _make_way(dropped)


def _make_way(rows_written: int) -> None:
    time.sleep(_PAUSE_BETWEEN_WRITES_S * rows_written / _AGENTS_IN_A_WRITE)
