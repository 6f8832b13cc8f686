"""The leaderboard and agents' public records, served from a seeded store."""

from contextlib import closing, contextmanager

import pytest
from sqlmodel import update

from app.engine.times import DAY_MS, HOUR_MS, rfc3339
from app.leaderboard.cache import ALWAYS_FRESH_AGENTS
from app.leaderboard.nightly.run import score_now
from app.settings import Settings
from app.store.tables.agents import AgentRow
from tests.support.exchange import Exchange
from tests.support.inprocess import InProcessServer, World
from tests.support.scoring import START_MS, trades_by_day
from tests.support.seeding import RULEBOOK, new_store, seed_agent
from tests.support.server import accepted, refused, wait_for

NOW_MS = START_MS + 10 * DAY_MS + HOUR_MS // 2
RANKED = ["sprinter", "house-trend", "steady", "loser"]
SAMPLING = ["lucky", "idle", "unlucky"]


@contextmanager
def seeded_league(folder, seed, now_ms):
    with (
        World(rfc3339(now_ms)) as world,
        Exchange(world=world) as exchange,
        closing(new_store(Settings(), folder / "data")) as database,
    ):
        with database.writing() as session:
            seed(session)
        score_now(database, RULEBOOK, now_ms)
        with InProcessServer(folder, exchange, {"LEAGUE_VENUES": "bybit"}) as server:
            server.seeded = database
            yield server


@pytest.fixture(scope="module")
def league(tmp_path_factory):
    def seed(session):
        seed_agent(session, "Loser", START_MS + 1, trades_by_day([[-1] * 3] * 10))
        seed_agent(session, "Steady", START_MS + 2, trades_by_day([[1] * 2] * 10))
        seed_agent(session, "House Trend", START_MS + 3, trades_by_day([[1.5] * 2] * 10), house=True)
        seed_agent(session, "Sprinter", START_MS + 4, trades_by_day([[1.75] * 15]))
        seed_agent(session, "Unlucky", START_MS + 5, trades_by_day([[-1]]))
        seed_agent(session, "Idle", START_MS + 6)
        seed_agent(session, "Lucky", START_MS + 7, trades_by_day([[4, 1]]))

    with seeded_league(tmp_path_factory.mktemp("league"), seed, NOW_MS) as server:
        yield server


def board(server, **params):
    return accepted(server.http.get("/api/leaderboard", params=params))


def slugs(rows):
    return [row["slug"] for row in rows]


@contextmanager
def delisted(server, slug):
    def set_to(value):
        with server.seeded.writing() as session:
            session.exec(update(AgentRow).where(AgentRow.slug == slug).values(delisted=value))

    set_to(True)
    try:
        yield
    finally:
        set_to(False)


@pytest.mark.parametrize("limit", [1, 3, 4, 7])
def test_pages_run_through_the_ranked_and_then_the_sampling(league, limit):
    pages = [board(league, limit=limit)]
    while pages[-1]["next"]:
        pages.append(board(league, limit=limit, cursor=pages[-1]["next"]))
    ranked = [row for page in pages for row in page["ranked"]]
    assert [(row["rank"], row["slug"]) for row in ranked] == list(enumerate(RANKED, 1))
    assert [row["level"] for row in ranked] == ["Trader", "Candidate", "Candidate", "Trainee"]
    assert [slug for page in pages for slug in slugs(page["sampling"])][:3] == SAMPLING
    assert all(len(page["ranked"] + page["sampling"]) == limit for page in pages[:-1])


@pytest.mark.parametrize(
    ("params", "ranks"),
    [
        ({"sort": "return"}, [2, 1, 3, 4]),
        ({"sort": "trades"}, [4, 2, 3, 1]),
        ({"sort": "name"}, [2, 4, 1, 3]),
        ({"sort": "crowd"}, [1, 2, 3, 4]),
        ({"hide_flagged": "true"}, [2, 3, 4]),
        ({"hide_house": "1", "hide_flagged": "yes"}, [3, 4]),
        ({"search": "SE TR"}, [2]),
        ({"q": "%"}, []),
    ],
)
def test_sorting_and_hiding_change_no_rank(league, params, ranks):
    assert [row["rank"] for row in board(league, **params)["ranked"]] == ranks


@pytest.mark.parametrize("params", [{"sort": "luck"}, {"cursor": "-1"}, {"limit": "0"}])
def test_a_bad_query_names_its_field(league, params):
    error = refused(league.http.get("/api/leaderboard", params=params), 422, "invalid_request")
    assert [error["field"]] == list(params)


def test_a_delisted_agent_is_gone_at_once_and_those_below_move_up(league):
    with delisted(league, "house-trend"):
        assert [(row["rank"], row["slug"]) for row in board(league)["ranked"]] == [
            (1, "sprinter"),
            (2, "steady"),
            (3, "loser"),
        ]
        assert accepted(league.http.get("/api/models/Steady"))["rank"] == 2
        for path in ("", "/orders", "/trades", "/scores"):
            refused(league.http.get(f"/api/agents/house-trend{path}"), 404, "not_found")
    assert slugs(board(league)["ranked"]) == RANKED
    assert accepted(league.http.get("/api/agents/house-trend"))["figures"]["model_cost_basis"] == "metered"


def test_the_history_is_paged_newest_first(league):
    first = accepted(league.http.get("/api/agents/steady/scores", params={"limit": 4}))
    rest = accepted(league.http.get("/api/agents/steady/scores", params={"cursor": first["next"]}))
    assert [score["trades"] for score in first["scores"] + rest["scores"]] == [20, *range(20, 0, -2)]
    assert rest["next"] is None


def test_a_join_a_fill_and_a_price_show_on_the_next_request(league):
    trader = league.join()

    def row():
        (found,) = board(league, search=trader.slug)["sampling"]
        return found

    assert (row()["trades"], row()["equity"], row()["excess_pct"]) == (0, "2000", 0)
    position = trader.enter(client_order_id="mine", why="Trend is up.")["position"]
    league.exchange.quote("bybit", "BTCUSDT", "90000", "90000.1")
    trader.finished_trade()
    # Bought at 100020.10002 and stopped at 89982, with fees of 0.55011055 and 0.494901. BTC is down a tenth.
    assert (row()["trades"], row()["equity"]) == (1, "1898.57398825")
    assert row()["excess_pct"] == pytest.approx(-5.0713006 + 5, abs=1e-5)
    assert row() == trader.me()["score"]

    orders = accepted(league.http.get(f"/api/agents/{trader.slug}/orders"))["orders"]
    assert (orders[-1]["why"], orders[-1]["client_order_id"]) == ("Trend is up.", None)
    assert accepted(league.http.get(f"/api/agents/{trader.slug}/trades"))["trades"][0]["id"] == position["id"]


def test_a_large_league_shows_a_new_night_at_once_and_a_newcomer_soon(tmp_path):
    def seed(session):
        for number in range(ALWAYS_FRESH_AGENTS + 1):
            seed_agent(session, f"Agent {number}", START_MS + 1)

    with seeded_league(tmp_path, seed, START_MS + HOUR_MS // 2) as server:
        before = board(server)["as_of"]
        score_now(server.seeded, RULEBOOK, server.exchange.now_ms())
        assert board(server)["as_of"] > before
        server.join("Newcomer")
        wait_for(lambda: board(server, search="newcomer")["sampling"], "the newcomer")
