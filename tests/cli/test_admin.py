import sys

import psycopg
import pytest
from argon2 import PasswordHasher
from typer.testing import CliRunner

from app.admin.reports import Report
from app.cli.main import league
from app.cli.terminal import print_report
from app.engine.times import DAY_MS, floor_ms
from app.store.queries.visits import Tally, add_visits
from tests.support.callers import BEHIND_PROXY, Place, admin
from tests.support.events import store_of
from tests.support.inprocess import InProcessServer, running_league
from tests.support.server import accepted, refused, wait_for
from tests.support.templates import copy_postgres_template


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def server(request, tmp_path_factory):
    url = copy_postgres_template(request.getfixturevalue("postgres_server")) if request.param == "postgres" else None
    with running_league(tmp_path_factory.mktemp("admin"), BEHIND_PROXY | {"LEAGUE_DATABASE_URL": url}) as server:
        yield server


def all_that_is_public(server, slug):
    paths = [f"/api/agents/{slug}{tail}" for tail in ("", "/orders", "/trades", "/journal", "/ledger")]
    paths += [f"/api/export/{kind}?agent={slug}" for kind in ("trades", "decisions")]
    replies = [server.http.get(path) for path in paths]
    assert all(reply.is_success for reply in replies)
    return "".join(reply.text for reply in replies)


@pytest.mark.parametrize(
    "command",
    ["admin invite", "admin agents", "admin block x", "admin backup FILE", "admin archive FILE", "nightly"],
)
def test_a_mistyped_folder_holds_no_league_and_nothing_is_made(tmp_path, database_url, command):
    arguments = [*command.replace("FILE", str(tmp_path / "out")).split(), "--data-dir", str(tmp_path / "typo")]
    is_postgres = database_url.startswith("postgres")
    result = CliRunner().invoke(league, arguments, env={"LEAGUE_DATABASE_URL": database_url if is_postgres else None})
    assert (result.exit_code, result.stdout, "No league there" in result.stderr) == (1, "", True)
    assert list(tmp_path.iterdir()) == []
    if is_postgres:
        with psycopg.connect(database_url) as connection:
            assert connection.execute("SELECT * FROM pg_tables WHERE schemaname = 'public'").fetchall() == []


def test_an_invite_made_before_the_first_start_works_as_often_as_it_says(tmp_path, world, exchange):
    unstarted = InProcessServer(tmp_path, exchange, {"LEAGUE_WALK_INS_PER_DAY": "0"})
    once = admin(unstarted, "invite", "--create")
    twice = admin(unstarted, "invite", "--house", "--uses", "2")
    assert "no league" in admin(unstarted, "blocks", exit_code=1)
    with unstarted as server:
        slugs = [server.join(invite=code).slug for code in (once, twice, twice)]
        assert [server.http.get(f"/api/agents/{slug}").json()["house"] for slug in slugs] == [False, True, True]
        for code in (once, twice):
            refused(server.http.post("/api/agents", json={"name": "Late", "invite": code}), 403, "invite_required")


def test_a_block_on_an_agent_reaches_the_running_server_and_is_lifted(server):
    trader = server.join()
    admin(server, "block", trader.name, "--reason", "spam")
    wait_for(lambda: trader.get("/api/me").status_code == 403, "the block")
    refused(trader.post("/api/me/key"), 403, "blocked")
    target, kind, _, until, reason = admin(server, "blocks").splitlines()[1].split("\t")
    assert (target, kind, until, reason) == (trader.slug, "operator", "lifted", "spam")
    admin(server, "unblock", trader.slug)
    wait_for(lambda: trader.get("/api/me").is_success, "the block to be lifted")


def test_a_block_on_an_address_is_listed_by_its_digest_and_can_expire(server):
    place = Place(server, "203.0.113.9")
    printed = admin(server, "block", place.address, "--for", "2 hours")
    wait_for(lambda: place.get("/api/rules").status_code == 403, "the block")
    assert 7000 < int(place.get("/api/rules").headers["Retry-After"]) <= 7205
    listed = admin(server, "blocks")
    assert place.address not in printed + listed
    admin(server, "block", listed.splitlines()[1].split("\t")[0], "--for", "1s")
    wait_for(lambda: place.get("/api/rules").is_success, "the block to expire")


def test_each_kind_of_text_can_be_hidden_and_shown_again_under_the_same_ledger(server):
    trader = server.join()
    entry = trader.enter(why="rude entry", strategy="rude label", decision_id="rude id")
    trade = trader.close(entry["position"], why="rude exit", strategy="rude label")["trade"]
    note = accepted(trader.post("/api/journal", text="rude note"))["note"]
    fields = {"action": "rude action", "reasoning": "rude reasoning", "model": "rude model", "strategy": "rude label"}
    decision = accepted(trader.post("/api/decisions", **fields))["decision"]
    ledger, before = server.http.get(f"/api/agents/{trader.slug}/ledger").text, all_that_is_public(server, trader.slug)
    assert all(each["id"] in admin(server, "texts", trader.slug) for each in (entry["order"], note, decision))

    order = entry["order"]["id"]
    steps = [
        ([order], "rude entry"),
        ([trade["id"]], "rude exit"),
        ([order, "--strategy"], "rude label"),
        ([note["id"]], "rude note"),
        ([decision["id"]], "rude reasoning"),
    ]
    for arguments, words in steps:
        assert words in all_that_is_public(server, trader.slug)
        admin(server, "hide", *arguments)
        admin(server, "hide", *arguments)
        assert words not in all_that_is_public(server, trader.slug)
    assert "rude" not in all_that_is_public(server, trader.slug)
    assert server.http.get(f"/api/agents/{trader.slug}/ledger").text == ledger
    for path in (f"/agents/{trader.slug}", "/recent-trades"):
        wait_for(lambda path=path: "rude" not in server.http.get(path).text, path)

    for arguments, _ in steps:
        admin(server, "unhide", *arguments)
    assert all_that_is_public(server, trader.slug).count("rude") == before.count("rude")


def test_a_hidden_strategy_leaves_the_last_nights_results_at_once(server):
    trader = server.join()
    trades = [trader.close(trader.enter(strategy=label)["position"])["trade"] for label in ("coarse", "fine")]
    night = server.run("nightly")
    assert night.returncode == 0, night.stderr

    def labels():
        return [each["strategy"] for each in server.http.get(f"/api/agents/{trader.slug}").json()["strategies"]]

    assert labels() == ["coarse", "fine"]
    admin(server, "hide", trades[0]["id"], "--strategy")
    assert labels() == ["fine"]


def test_unhiding_does_not_release_what_the_filter_withheld(server):
    trader = server.join()
    position = trader.enter(why="See https://example.com/tips")["position"]
    admin(server, "hide", position["id"])
    assert "still withholds it (link)" in admin(server, "unhide", position["id"])
    assert "example.com" not in all_that_is_public(server, trader.slug)


def test_a_rename_leaves_no_trace_of_the_old_name(server):
    trader, other = server.join("Impostor Nine"), server.join()
    assert "taken" in admin(server, "rename", trader.slug, other.name.upper(), exit_code=1)
    assert "/agents/plain-jane." in admin(server, "rename", trader.slug, "Plain Jane")
    assert "/agents/plain-jane." in admin(server, "rename", "plain-jane", "PLAIN JANE")
    assert (trader.me()["name"], trader.me()["slug"]) == ("PLAIN JANE", "plain-jane")
    refused(server.http.get("/api/agents/impostor-nine"), 404, "not_found")
    assert "impostor" not in all_that_is_public(server, "plain-jane").lower()
    for path in ("/api/leaderboard", "/", "/agents/plain-jane", "/agents/impostor-nine"):
        wait_for(lambda path=path: "Impostor" not in server.http.get(path).text, path)


def test_a_delisted_agent_trades_on_unseen(server):
    trader = server.join()

    def is_on_the_board():
        return f'"{trader.slug}"' in server.http.get("/api/leaderboard").text

    admin(server, "delist", trader.slug)
    for tail in ("", "/orders", "/trades", "/journal", "/scores", "/ledger"):
        refused(server.http.get(f"/api/agents/{trader.slug}{tail}"), 404, "not_found")
    refused(server.http.get("/api/export/trades", params={"agent": trader.slug}), 404, "not_found")
    wait_for(lambda: not is_on_the_board(), "the row to go")
    trader.enter()
    admin(server, "relist", trader.slug)
    wait_for(is_on_the_board, "the row to return")


def test_the_operator_reads_what_is_private_and_the_totals(server):
    trader = server.join(about="I am [bold]shy[/bold]", source="a friend")
    accepted(trader.post("/api/journal", text="My edge\nis patience", private=True))
    assert admin(server, "notes", trader.slug).endswith("\tMy edge\\nis patience")
    assert admin(server, "agents", trader.slug).splitlines()[1].endswith("\ta friend\tI am [bold]shy[/bold]")
    assert "a friend\t1" in admin(server, "joins").splitlines()

    today_ms = floor_ms(server.world.now_ms(), DAY_MS)
    with store_of(server) as database, database.writing() as session:
        add_visits(session, {Tally(today_ms, "page", "/"): 5, Tally(today_ms, "page", "/join"): 2})
    assert "\t7\t/ 5, /join 2" in admin(server, "visits")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["block", "nobody"], "There is no agent"),
        (["block", "bad\udcffbyte"], "There is no agent"),
        (["block", "203.0.113.0/24"], "A range cannot be blocked"),
        (["block", "203.0.113.50", "--for", "3 months"], "not a length of time"),
        (["unblock", "203.0.113.50"], "There is no block"),
        (["hide", "17"], "not the id of a text"),
        (["hide", "note_999999999999999"], "There is no note_"),
        (["hide", "pos_999_1"], "There is no pos_999_1"),
    ],
)
def test_a_mistake_is_named(server, arguments, cause):
    assert cause in admin(server, *arguments, exit_code=1)


def test_an_address_is_never_blocked_under_a_secret_that_the_server_lacks(server):
    secret = server.data_dir / "secret"
    moved = secret.rename(server.data_dir / "elsewhere")
    try:
        assert "no secret" in admin(server, "block", "203.0.113.60", exit_code=1)
    finally:
        moved.rename(secret)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_strangers_text_cannot_drive_the_terminal(capsys, monkeypatch, is_terminal):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
    print_report(Report("Notes", ("note",), [("\x1b[2J\x9b1m\r\u202e[red]x[/red] :smile: 你好",)]))
    assert "\\x1b[2J\\x9b1m\\r\\u202e[red]x[/red] :smile: 你好" in capsys.readouterr().out


def test_a_password_is_hashed_unless_it_is_short():
    result = CliRunner().invoke(league, ["admin", "password"], input="correct horse battery\n")
    assert PasswordHasher().verify(result.stdout.strip(), "correct horse battery")
    assert CliRunner().invoke(league, ["admin", "password"], input="short\n").exit_code == 1
