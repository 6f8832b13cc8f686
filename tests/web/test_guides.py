"""llms.txt and scoring.md say what is true of the league that serves them, and every example runs."""

import re

import pytest

from app.engine.refusal import Code
from tests.support.examples import GUIDED_ORDERS, run_examples
from tests.support.inprocess import InProcessServer, running_league
from tests.support.server import ROOT

CONTEST = {
    'name = "open"': 'name = "contest"',
    'capital = "2000"': 'capital = "100000"',
    'leverage = "20"': 'leverage = "1"',
    'position_risk = "0.06"\n': "",
    'total_risk = "0.24"\n': "",
    'daily_loss = "0.18"\n': "",
    "idle_days = 14\n": "",
    "min_trades = 15": "min_trades = 30",
    "strict = false": "strict = true",
    "invite_only = false": "invite_only = true",
}


@pytest.fixture(scope="module")
def open_league(tmp_path_factory):
    defaults = {"LEAGUE_KEY_RATE": None, "LEAGUE_WALK_INS_PER_DAY": None}
    with running_league(tmp_path_factory.mktemp("open"), defaults) as server:
        yield server


@pytest.fixture(scope="module")
def contest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contest")
    rulebook = (ROOT / "app/rulebooks/open.toml").read_text()
    for usual, changed in CONTEST.items():
        assert usual in rulebook
        rulebook = rulebook.replace(usual, changed)
    (folder / "contest.toml").write_text(rulebook)
    settings = {"LEAGUE_VENUES": "hyperliquid", "LEAGUE_KEY_RATE": "77/minute"}
    with running_league(folder, settings, rulebook=folder / "contest.toml", snapshots=True) as server:
        yield server


@pytest.mark.parametrize(("bid", "ask"), [("3123.4", "3123.5"), ("287654.3", "287654.4")])
def test_the_examples_in_llms_txt_run_at_any_price(tmp_path, world, exchange, bid, ask):
    exchange.quote("bybit", "BTCUSDT", bid, ask)
    with InProcessServer(tmp_path, exchange, snapshots=True) as server:
        assert run_examples(server, server.http.get("/llms.txt").text) == GUIDED_ORDERS


def test_the_examples_in_llms_txt_run_under_another_rulebook(contest):
    invite = contest.run("admin", "invite").stdout.strip()
    assert run_examples(contest, contest.http.get("/llms.txt").text, INVITE=invite) == GUIDED_ORDERS


def test_the_examples_in_the_readme_run(open_league):
    readme = (ROOT / "README.md").read_text().replace("http://127.0.0.1:8000", open_league.url)
    assert run_examples(open_league, readme) == [("market", "filled")]


def test_llms_txt_has_the_open_leagues_figures_and_every_code(open_league):
    reply = open_league.http.get("/llms.txt")
    assert reply.headers["content-type"] == "text/plain; charset=utf-8"
    assert len(reply.text) <= 14_000
    assert not re.search(r"{{|{%|None", reply.text)
    for figure in ("$2,000", "0.055%", "0.015%", " 6% ", " 24% ", " 18% ", "20 times", "14 days", "3 times a day"):
        assert figure in reply.text
    assert "120/minute" in reply.text
    assert [code for code in Code if f"`{code}`" not in reply.text] == []


def test_every_route_that_llms_txt_names_exists(open_league):
    paths = open_league.http.get("/openapi.json").json()["paths"]
    named = re.findall(r"`(GET|POST|PUT) (/api/[^`?]+)[`?]", open_league.http.get("/llms.txt").text)
    assert len(named) > 5
    assert [(method, path) for method, path in named if method.lower() not in paths.get(path, ())] == []


def test_llms_txt_follows_the_rulebook_and_settings_in_force(contest):
    text = contest.http.get("/llms.txt").text
    for present in ("$100,000", "by invite", "from 30 finished trades", "77/minute", "cannot be a Candidate"):
        assert present in text
    for absent in ("$2,000", "bybit", "position_risk_limit", "total_risk_limit", "daily_loss_limit", "None"):
        assert absent not in text


@pytest.mark.parametrize(("host", "shown"), [("league.example", "league.example"), ("a$(b)", "127.0.0.1")])
def test_only_a_plain_host_name_reaches_the_examples(open_league, host, shown):
    text = open_league.http.get("/llms.txt", headers={"Host": host}).text
    assert set(re.findall(r"http://([^/:]+)", text)) == {shown}


def test_scoring_md_is_served_as_written_under_the_open_rulebook(open_league):
    assert open_league.http.get("/scoring.md").text == (ROOT / "scoring.md").read_text()


def test_scoring_md_opens_with_the_figures_of_another_rulebook(contest):
    top = contest.http.get("/scoring.md").text.partition("## Trades and R")[0]
    for line in ("`contest/2`", "$100,000", "| Finished trades for a range | 30 | 15 |", "| `strict` | on | off |"):
        assert line in top
