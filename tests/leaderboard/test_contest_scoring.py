"""Ranking by a contest's figure, and its final scoring, on seeded stores."""

from contextlib import closing
from decimal import Decimal

import pytest
from msgspec.structs import replace

from app.engine.rulebook import Ranking
from app.engine.times import DAY_MS, HOUR_MS
from app.leaderboard.nightly.run import NotEnded, score_midnight, score_now
from app.leaderboard.results import results_of
from app.rulebooks import load_rulebook
from app.scoring.ranking import Entrant, rank
from app.scoring.returns import Returns
from app.settings import Settings
from app.store.queries import marks
from app.store.queries.agents import agent_by_slug
from app.store.queries.journal import add_decision
from app.store.queries.nights import final_night, latest_night
from app.store.tables.journal import DecisionRow
from tests.support.contest_showcase import CONTESTANTS, START_MS, TODAY_MS, end_contest, rulebook_file, seed_contest
from tests.support.scoring import naive_range
from tests.support.seeding import new_store


def seeded(folder, database_url, rules):
    database = new_store(Settings(database_url=database_url), folder, rules)
    with database.writing() as session:
        seed_contest(session, rules)
    return closing(database)


def results(database, rules):
    with database.reading() as session:
        return results_of(session, rules, latest_night(session))


def test_the_challenge_ranks_by_return_less_holding_and_cost_from_seven_days(tmp_path):
    rules = load_rulebook("hold-challenge")
    with seeded(tmp_path, None, rules) as database:
        score_midnight(database, rules, TODAY_MS, {})
        lines = results(database, rules)
    assert [(line.rank, line.slug, line.cost_adjusted_pct) for line in lines] == [
        (1, "thrifty", pytest.approx(5 - 2.5 - 0.1)),
        (2, "big-spender", pytest.approx(6 - 2.5 - 2)),
        (3, "one-burst", pytest.approx(1 - 2.5 - 0.5)),
        (4, "underwater", pytest.approx(-3 - 2.5 - 0.25)),
        (None, "latecomer", pytest.approx(9 - 2.5)),
    ]
    # A rank needs no skill score, and a skill score no rank.
    assert lines[1].skill is None
    assert lines[4].skill == pytest.approx(2 / 3)
    assert lines[0].skill == float(naive_range(CONTESTANTS["Thrifty"][3])[0])


def test_a_season_is_scored_once_at_its_end_and_only_when_its_books_are_closed(tmp_path, store_url):
    end_ms = TODAY_MS + 6 * HOUR_MS
    rules = load_rulebook(rulebook_file(tmp_path, "season", (START_MS, end_ms)))
    with seeded(tmp_path, store_url, rules) as database:
        with pytest.raises(NotEnded, match="positions have not been closed"):
            score_now(database, rules, end_ms + 3 * DAY_MS)
        with database.writing() as session:
            assert latest_night(session).cutoff_ms == TODAY_MS
            assert final_night(session, rules) is None
            end_contest(session, rules)
            late = DecisionRow(agent_id=agent_by_slug(session, "latecomer").id, at_ms=end_ms, cost="999")
            add_decision(session, late, None)

        final = score_now(database, rules, end_ms + 3 * DAY_MS)
        assert final.cutoff_ms == end_ms
        lines = results(database, rules)
        assert [(line.rank, line.slug, line.equity, line.model_cost) for line in lines] == [
            (1, "latecomer", 10_900, 0),
            (2, "big-spender", 10_600, 200),
            (3, "thrifty", 10_500, 10),
            (4, "one-burst", 10_100, 50),
            (5, "underwater", 9700, 25),
        ]
        assert [line.buy_and_hold_pct for line in lines] == [pytest.approx(2.5)] * 5

        score_midnight(database, rules, end_ms + 30 * DAY_MS, {})
        assert score_now(database, rules, end_ms + 40 * DAY_MS) == final
        assert results(database, rules) == lines


def test_days_count_from_the_start_and_a_tie_goes_to_the_earlier_to_join(tmp_path):
    rules = load_rulebook(rulebook_file(tmp_path, "hold-challenge", (START_MS, TODAY_MS)))
    same, unknown = Returns(1, 0, 1, 1), Returns(50, None, None, None)
    entrants = [
        Entrant(1, START_MS + 1, returns=same),
        Entrant(2, START_MS - 30 * DAY_MS, returns=same),
        Entrant(3, START_MS, returns=unknown),
    ]
    week_ms = START_MS + 7 * DAY_MS
    assert [rank(entrants, rules, week_ms + lag_ms) for lag_ms in (-1, 0, 1)] == [[], [2], [2, 1]]
    assert rank(entrants, replace(rules, ranking=Ranking("return")), week_ms) == [3, 2, 1]


def test_a_chart_of_a_long_history_takes_the_latest_mark_up_to_each_of_its_times(tmp_path, store_url, monkeypatch):
    monkeypatch.setattr(marks, "_MOST_MARKS_COUNTED", 50)
    rules = load_rulebook("hold-challenge")
    with seeded(tmp_path, store_url, rules) as database, database.writing() as session:
        agent = agent_by_slug(session, "thrifty")
        # There is one mark a day, so the times at 2.5 and 7.5 days have none.
        four, every = (marks.thinned_marks(session, rules, agent, most) for most in (4, 300))
    assert [(mark.at_ms - START_MS) / DAY_MS for mark in four] == [2, 5, 7, 10]
    assert (len(every), every[-1].equity) == (10, Decimal(105_000))
