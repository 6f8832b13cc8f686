"""The nightly run and the marks, on stores that are seeded with a past."""

import math
import random
import statistics
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal
from itertools import pairwise

import pytest
from msgspec.structs import replace
from sqlmodel import func, select

from app.engine.accounts import Account
from app.engine.prices import Quote
from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS
from app.leaderboard.nightly import run
from app.leaderboard.nightly.quotes import basket_of
from app.leaderboard.nightly.run import score_midnight, score_now
from app.rulebooks import load_rulebook
from app.settings import Settings
from app.store.db.database import StoreError
from app.store.queries.agents import agent_by_slug
from app.store.queries.marks import Basket, mark_time, marks_after, thinned_marks, write_marks
from app.store.queries.nights import begin_night, latest_night, publish_night
from app.store.queries.scores import find_standing, results_before
from app.store.tables.scores import MarkRow, NightRow, ScoreRow, StandingRow
from tests.support.scoring import START_MS, naive_evidence, naive_range, trade_on, trades_by_day
from tests.support.seeding import RULEBOOK, new_store, seed_agent


@pytest.fixture
def database(tmp_path, store_url):
    with closing(new_store(Settings(database_url=store_url), tmp_path)) as database:
        yield database


def seed(database, name, trades=(), joined_ms=START_MS + 1, **options):
    with database.writing() as session:
        return seed_agent(session, name, joined_ms, trades, **options)


def score(database, day, rules=RULEBOOK):
    score_midnight(database, rules, START_MS + day * DAY_MS, {})


def history(database, agent):
    with database.reading() as session:
        return results_before(session, agent, None, 500)[::-1]


def standing(database, slug):
    with database.reading() as session:
        return find_standing(session, latest_night(session), agent_by_slug(session, slug))


def rows_in(database, table):
    with database.reading() as session:
        return session.exec(select(func.count()).select_from(table)).one()


def mark(database, equities_by_hour, basket=lambda hour: Basket()):
    with database.writing() as session:
        for hour, equities in equities_by_hour.items():
            accounts = [Account(agent, 2, Decimal(equity)) for agent, equity in equities.items()]
            write_marks(session, RULEBOOK, START_MS + hour * HOUR_MS, accounts, {}, basket(hour))


def test_a_missed_night_counts_only_what_had_finished_by_its_midnight(database):
    days = [[1, -1, 2] * 5, [-1, 0.5], [3]]
    overnight = trade_on(0, -4, hour=20, days_held=2)
    at_midnight = replace(trade_on(2, 1, hour=23), closed_ms=START_MS + 3 * DAY_MS)
    agent = seed(database, "a", [*trades_by_day(days), overnight, at_midnight])
    latecomer = seed(database, "b", joined_ms=START_MS + 2 * DAY_MS)
    score(database, 3)
    score(database, 3)

    first, second, third = (result.score for _, result in history(database, agent))
    assert [each.trades for each in (first, second, third)] == [15, 17, 19]
    assert second.skill == float(naive_range(days[:2])[0])
    assert second.skill_with_open == float(naive_range([*days[:2], [-4]])[0])
    assert second.evidence == pytest.approx(naive_evidence(trades_by_day(days[:2]), [overnight.opened_ms]))
    assert third.skill == float(naive_range([*days[:2], [3, -4]])[0])
    assert [night.cutoff_ms for night, _ in history(database, latecomer)] == [START_MS + 3 * DAY_MS]


def test_a_run_by_hand_follows_the_due_midnights_and_stands_in_for_no_later_one(database):
    agent = seed(database, "a", [trade_on(0, 1), trade_on(1, 2, hour=9)])
    # The machine's clock is behind the last close, which still counts.
    for _ in range(2):
        score_now(database, RULEBOOK, START_MS + DAY_MS + HOUR_MS)
    score(database, 2)
    assert [(night.scheduled, result.score.trades) for night, result in history(database, agent)] == [
        (True, 1),
        (False, 2),
        (True, 2),
    ]


def test_runs_at_the_same_time_score_each_night_once(database):
    agent = seed(database, "a", trades_by_day([[1]] * 4))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: score(database, 4), range(3)))
    assert [result.score.trades for _, result in history(database, agent)] == [1, 2, 3, 4]


def test_a_run_that_dies_shows_nothing_and_leaves_nothing(database, monkeypatch):
    agent = seed(database, "a", trades_by_day([[1], [2]]))
    score(database, 1)

    def fail(*_):
        raise StoreError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(run, "publish_night", fail)
        with pytest.raises(StoreError):
            score(database, 2)
    assert len(history(database, agent)) == standing(database, "a")[1].result.score.trades == 1

    score(database, 2)
    assert [result.score.trades for _, result in history(database, agent)] == [1, 2]
    assert (rows_in(database, ScoreRow), rows_in(database, StandingRow)) == (2, 1)


def test_a_run_that_was_taken_over_cannot_publish(database):
    with database.writing() as session:
        slow, _ = (
            begin_night(session, NightRow(state="running", cutoff_ms=START_MS, scheduled=True, rulebook="open/1"))
            for _ in range(2)
        )
        with pytest.raises(StoreError, match="taken over"):
            publish_night(session, slow)


def test_an_idle_agent_has_every_mark_and_night_but_adds_no_rows(database):
    agent = seed(database, "idle")
    mark(database, {hour: {agent: 2000} for hour in range(1, 73)})
    score(database, 3)
    with database.reading() as session:
        marks = marks_after(session, RULEBOOK, agent_by_slug(session, "idle"), 0, 500)
    assert [each.equity for each in marks] == [2000] * 72
    assert [result.equity for _, result in history(database, agent)] == [2000] * 3
    assert (rows_in(database, MarkRow), rows_in(database, ScoreRow)) == (0, 1)


def test_marks_are_paged_and_thinned_against_buy_and_hold(database):
    agent = seed(database, "a", joined_ms=START_MS + 90 * MINUTE_MS, btc_at_joining="50")
    hours = [hour for hour in range(1, 30) if hour not in (10, 11)]
    # ETH was unknown at joining and at the next mark, so it is bought at the one after, for 30.
    mark(
        database,
        {hour: {agent: 2000 + hour // 4} for hour in hours},
        lambda hour: Basket(Decimal(100), None if hour == 2 else Decimal(10 * hour)),
    )
    with database.reading() as session:
        owner = agent_by_slug(session, "a")
        first = marks_after(session, RULEBOOK, owner, 0, 5)
        marks = first + marks_after(session, RULEBOOK, owner, first[-1].at_ms, 500)
        thinned = thinned_marks(session, RULEBOOK, owner, 6)
    assert [(each.at_ms, each.equity) for each in marks] == [(START_MS + h * HOUR_MS, 2000 + h // 4) for h in hours[1:]]
    assert [each.buy_and_hold_pct for each in marks] == [None, *(pytest.approx(h / 3 * 50) for h in hours[2:])]
    assert thinned == marks[::-5][::-1]


def test_midnight_is_a_mark_whatever_the_interval():
    rules = replace(RULEBOOK, scoring=replace(RULEBOOK.scoring, mark_interval_ms=7 * HOUR_MS))
    hours = {(mark_time(START_MS + hour * HOUR_MS, rules) - START_MS) / HOUR_MS for hour in range(32)}
    assert hours == {0, 7, 14, 21, 24, 31}


def test_figures_and_crowd_come_from_the_marks(database):
    chance = random.Random(3)
    tide = [chance.randint(-40, 40) for _ in range(48)]
    paths = {seed(database, name, balance=2000): [2000] for name in ("a", "b", "c")}
    for path in paths.values():
        for step in tide:
            path.append(path[-1] + (step + chance.randint(-20, 20)) * (chance.random() < 0.8))
    seed(database, "idle")
    mark(database, {hour: {agent: path[hour] for agent, path in paths.items()} for hour in range(1, 49)})
    score(database, 2)

    own, *others = ([after / before - 1 for before, after in pairwise(path)] for path in paths.values())
    path, shown = next(iter(paths.values())), standing(database, "a")[1]
    drawdown_pct = max(100 * (1 - equity / max(path[: hour + 1])) for hour, equity in enumerate(path))
    downside = math.sqrt(sum(min(r, 0) ** 2 for r in own) / 48)
    assert shown.figures.sharpe == pytest.approx(statistics.mean(own) / statistics.stdev(own) * math.sqrt(48))
    assert shown.figures.sortino == pytest.approx(statistics.mean(own) / downside * math.sqrt(48))
    assert shown.figures.max_drawdown_pct == pytest.approx(drawdown_pct)
    assert shown.figures.calmar == pytest.approx((path[-1] / 20 - 100) / drawdown_pct)
    crowd = [statistics.mean(hour) for hour in zip(*others, strict=True)]
    assert shown.result.crowd == pytest.approx(statistics.correlation(own[1:], crowd[1:]))
    assert (shown.sparkline[0], shown.sparkline[-1], shown.result.equity) == (2000, path[-1], path[-1])
    assert standing(database, "idle")[1].result.crowd is None


def test_strict_puts_the_flagged_last_and_only_the_listed_are_ranked_or_confirmed(database):
    steady = trades_by_day([[3] * 10] * 10)
    assert naive_evidence(steady) > 20 * 100
    seed(database, "brief", trades_by_day([[5] * 15]))
    seed(database, "gone", steady, delisted=True)
    seed(database, "steady", steady)

    def table():
        standings = {slug: standing(database, slug) for slug in ("brief", "gone", "steady")}
        assert all(rank == each.result.rank for rank, each in standings.values())
        return {slug: (rank, each.result.confirmed) for slug, (rank, each) in standings.items()}

    score(database, 10)
    assert table() == {"brief": (1, False), "gone": (None, False), "steady": (2, True)}
    score(database, 11, replace(RULEBOOK, scoring=replace(RULEBOOK.scoring, strict=True)))
    assert table() == {"brief": (2, False), "gone": (None, False), "steady": (1, True)}


@pytest.mark.parametrize("spelling", ["{}", "{}USDT", "{}/USD", "{}-USD"])
def test_buy_and_hold_finds_its_coins_in_any_spelling(spelling):
    prices = {f"bybit:{spelling.format(coin)}": Decimal(price) for coin, price in (("BTC", 100), ("ETH", 10))}
    quotes = {market: Quote(market, 0, price - 1, price + 1) for market, price in prices.items()}
    assert basket_of(quotes, load_rulebook()) == Basket(Decimal(100), Decimal(10))
