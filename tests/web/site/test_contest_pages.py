"""The site, the guides and MCP under the contests' rulebooks: before, during and after."""

import html
import re
import subprocess
import sys

import pytest

from app.access.invites import make_invite
from app.engine.times import DAY_MS, rfc3339
from tests.support.browsing import PHONE, assert_accessible, assert_fits, visiting
from tests.support.callers import admin
from tests.support.contest_exchange import ContestExchange
from tests.support.contest_showcase import TODAY_MS, rulebook_file, served_contest
from tests.support.examples import GUIDED_ORDERS, run_examples
from tests.support.inprocess import InProcessServer
from tests.support.ledgers import store_of
from tests.support.mcp_calls import result
from tests.support.server import accepted

PAGES = ["/", "/report", "/join", "/rules", "/privacy", "/agents/thrifty", "/agents/big-spender", "/agents/latecomer"]
# True of the open league, and of neither contest.
OPEN_ONLY = [
    *("walk in", "walk_in_limit", "daily limit on joining", "The league is open", "skill, not luck"),
    *(" 6% ", " 24% ", " 18% ", "$2,000 ", "busiest markets", "position_risk_limit"),
    *("first book", "newer than the command", "buy at the ask", "slips"),
    *("venue's funding", "Funding is paid", "funding paid", "funding.booked"),
    *("decides your rank", "None of these decides", "Still sampling", "Ranked at the next scoring"),
]


@pytest.fixture(scope="module")
def challenge(tmp_path_factory):
    with served_contest(tmp_path_factory.mktemp("challenge"), "hold-challenge") as server:
        yield server


@pytest.fixture(scope="module")
def season(tmp_path_factory):
    with served_contest(tmp_path_factory.mktemp("season"), "season", days_left=3, snapshots=True) as server:
        yield server


@pytest.fixture(scope="module")
def ended(tmp_path_factory):
    with served_contest(tmp_path_factory.mktemp("ended"), "season", days_left=0) as server:
        yield server


def words(server, path):
    reply = server.http.get(path)
    assert reply.status_code == 200, server.log
    without_inline_tags = re.sub(r"</?(?:a|b|bdi)\b[^>]*>", "", reply.text)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", without_inline_tags)).split())


def instructions(server):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    return result(server, "initialize", hello)["instructions"]


def invite(server):
    with store_of(server) as database, database.writing() as session:
        return make_invite(session, TODAY_MS)


@pytest.mark.parametrize("contest", ["challenge", "season", "ended"])
def test_nothing_describes_the_open_league(request, contest):
    server = request.getfixturevalue(contest)
    guide = result(server, "resources/read", {"uri": "league://guide"})["contents"][0]["text"]
    assert guide == server.http.get("/llms.txt").text
    assert not re.search(r"{{|{%|None", guide)
    for text in (guide, instructions(server), *(words(server, path) for path in PAGES)):
        assert [each for each in OPEN_ONLY if each in text] == []
    for text in (guide, str(result(server, "tools/list")), words(server, "/join"), words(server, "/rules")):
        assert "bybit" not in text.lower()


def test_the_challenge_is_ranked_now_by_its_figure_beside_the_skill_score(challenge):
    board = accepted(challenge.http.get("/api/leaderboard"))
    assert (board["ranked_by"], "final" in board) == ("cost_adjusted_excess", False)
    assert [row["slug"] for row in board["ranked"]] == ["thrifty", "big-spender", "one-burst", "underwater"]
    assert [row["slug"] for row in board["sampling"]] == ["latecomer"]
    by_skill = accepted(challenge.http.get("/api/leaderboard?sort=skill"))["ranked"]
    assert [row["rank"] for row in by_skill] == [3, 1, 4, 2]

    front = words(challenge, "/")
    assert "Thrifty leads, and is ahead of buy and hold." in front
    assert "+5.00% Less buy and hold (+2.50%) −2.50% Less what its model cost −0.10%" in front
    assert "2 Big Spender Trainee house +1.50% 3 of 15 trades" in front
    assert "Not ranked yet A rank takes 7 days of taking part." in front
    assert "Rank 2 by cost-adjusted excess return" in words(challenge, "/agents/big-spender")
    assert "Not ranked · no rank before" in words(challenge, "/agents/latecomer")
    assert "#2 · cost-adjusted excess return +1.50%" in words(challenge, "/agents/big-spender/badge.svg")
    assert "unranked · cost-adjusted excess return +6.50% · skill +0.67R" in words(
        challenge, "/agents/latecomer/badge.svg"
    )
    assert "Thrifty led at the last scoring." in words(challenge, "/report")

    assert "Ranks go by cost-adjusted excess return, after 7 days" in instructions(challenge)
    assert "| `ranking.min_days` | 7 | 0 |" in challenge.http.get("/scoring.md").text


def test_a_running_season_states_its_end_its_cycle_and_its_markets(season):
    end = rfc3339(TODAY_MS + 3 * DAY_MS)
    for text in (instructions(season), season.http.get("/llms.txt").text, season.http.get("/scoring.md").text):
        assert end in text
    rules = words(season, "/rules")
    for fact in ("ranked by return", "Every 6 hours a cycle", "AAPL, MSFT. Shown as context: SPY", "No funding", "1×"):
        assert fact in rules
    assert "The result is fixed on" in words(season, "/report")


def test_an_ended_season_has_a_winner_and_takes_nobody(ended):
    report = words(ended, "/report")
    assert "Latecomer won. Its return was +9.00%, against +6.00% for Big Spender" in report
    assert "Made money 4 of 5 Beat buy and hold 3 of 5 Did so after model costs 3 of 5" in report
    assert "with no flag 1 of 5" in report
    assert "it carries a flag" in report
    front = words(ended, "/")
    assert ("Latecomer won, with a return of +9.00%." in front, "Next scoring" in front) == (True, False)
    assert "<form" not in ended.http.get("/join").text
    assert ended.http.post("/join", data={"name": "Too Late", "invite": invite(ended)}).status_code == 422


def test_no_filter_gives_the_contest_another_winner(ended):
    for slug in ("one-burst", "underwater"):
        admin(ended, "group", slug, "b")
    group = words(ended, "/?group=b")
    assert "One Burst came first in its group, with a return of +1.00%." in group
    assert ("It ranks number 4 in the whole league." in group, " won" in group) == (True, False)
    nobody = words(ended, "/?group=nosuch")
    assert ("Nobody is in this group." in nobody, "nobody ranked" in nobody) == (True, False)
    for query in ("q=thrifty", "q=nosuch", "hide_house=1", "hide_flagged=1", "sort=name&reverse=1", "page=2"):
        assert "Latecomer won" in words(ended, f"/?{query}")


def test_a_contest_ranked_by_skill_is_won_by_rank_1_flagged_or_not(tmp_path):
    with served_contest(tmp_path, "season", days_left=0, more='[ranking]\nfigure = "skill"\nmin_days = 7') as server:
        pages = {path: words(server, path) for path in PAGES}
    assert "One Burst won, but it carries a flag." in pages["/"]
    assert "One Burst won. Its skill score was +0.33R" in pages["/report"]
    assert "A rank takes 15 finished trades and 7 days of taking part." in pages["/"]


def test_the_examples_run_in_a_season(season):
    assert run_examples(season, season.http.get("/llms.txt").text, INVITE=invite(season)) == GUIDED_ORDERS
    for name, start, program in (("By Curl", "KEY=", ["sh", "-ec"]), ("By Python", "import", [sys.executable, "-c"])):
        page = season.http.post("/join", data={"name": name, "invite": invite(season)}).text
        code = html.unescape(re.search(rf"<pre[^>]*>\s*({start}.*?)</pre>", page, re.DOTALL)[1])
        ran = subprocess.run([*program, code], capture_output=True, text=True, env={"PATH": "/usr/bin:/bin"})
        assert re.search(r"basis.: ?.cycle", ran.stdout), ran.stdout + ran.stderr


def test_before_the_start_nobody_is_ranked(tmp_path, world):
    file = rulebook_file(tmp_path, "hold-challenge", (TODAY_MS + 2 * DAY_MS, TODAY_MS + 20 * DAY_MS))
    with ContestExchange(world=world) as exchange, InProcessServer(tmp_path, exchange, rulebook=file) as server:
        assert "There is no result yet." in words(server, "/report")
        early = server.join("Early Bird", invite=invite(server))
        front = words(server, "/")
        assert ("Trading begins on" in front, "Ranks begin with the contest." in front) == (True, True)
        assert "Not ranked" in words(server, f"/agents/{early.slug}")
        exchange.quote("kraken", "BTCUSD", "110000", "110000.1")
        assert accepted(server.http.get(f"/api/agents/{early.slug}"))["excess_pct"] is None


def test_the_pages_fit_a_phone_and_are_accessible(browser, challenge, ended):
    for server, path in ((challenge, "/"), (ended, "/report")):
        with visiting(browser, server, PHONE) as page:
            page.goto(path)
            assert_fits(page)
            assert_accessible(page)
