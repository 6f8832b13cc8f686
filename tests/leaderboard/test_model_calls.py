"""A contest shows each model's failed and unreadable calls, and gives no rank to one that never answered."""

from app.leaderboard.results import results_of
from app.rulebooks import load_rulebook
from app.store.queries.nights import latest_night
from tests.support.inprocess import InProcessServer
from tests.support.ledgers import store_of
from tests.support.server import accepted

COUNTS = ("model_calls", "failed_calls", "unreadable_calls")


def test_the_board_the_agents_view_and_the_result(tmp_path, world, exchange):
    rulebook = tmp_path / "cup.toml"
    rulebook.write_text('extends = "open"\nname = "cup"\n[dates]\ndays = 28\n[ranking]\nfigure = "return"')
    calls = {
        "Dead": ["failed", "failed", "unreadable"],
        "No Model": [None],
        "Working": ["answered", "failed", None],
        "Traded Anyway": ["failed"],
    }
    with InProcessServer(tmp_path, exchange, rulebook=rulebook) as server:
        for name, outcomes in calls.items():
            trader = server.join(name)
            for outcome in outcomes:
                assert (
                    accepted(trader.post("/api/decisions", action="hold", call=outcome))["decision"]["call"] == outcome
                )
            if name in ("Working", "Traded Anyway"):
                trader.enter(qty="0.001" if name == "Working" else "0.01")
        expected = [
            (1, "no-model", 0, 0, 0),
            (2, "working", 2, 1, 0),
            (3, "traded-anyway", 1, 1, 0),
            (None, "dead", 3, 2, 1),
        ]
        board = accepted(server.http.get("/api/leaderboard"))
        views = [accepted(server.http.get(f"/api/agents/{slug}")) for _, slug, *_ in expected]
        for rows in (board["ranked"] + board["sampling"], views):
            assert [tuple(row[name] for name in ("rank", "slug", *COUNTS)) for row in rows] == expected

        world.advance(1)
        assert server.run("nightly").returncode == 0
        with store_of(server) as database, database.reading() as session:
            lines = results_of(session, load_rulebook(str(rulebook)), latest_night(session))
        assert [tuple(getattr(line, name) for name in ("rank", "slug", *COUNTS)) for line in lines] == expected
        for path in ("/", "/report"):
            page = server.http.get(path).text
            for tag in ("2 of 3 calls failed", "1 of 3 unreadable", "never gave a readable answer<"):
                assert tag in page, path
