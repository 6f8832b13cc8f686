import gzip
import re
import sys

import psycopg
import pytest
from argon2 import PasswordHasher
from sqlmodel import select
from typer.testing import CliRunner

from app.admin.actions import erase
from app.admin.lookup import named_agent
from app.admin.reports import Report
from app.cli.main import league
from app.cli.terminal import print_report
from app.engine.times import DAY_MS, floor_ms
from app.leaderboard.nightly import run as nightly
from app.store.queries.visits import Tally, add_visits
from app.store.tables import all_tables
from app.store.tables.practice import RunStepRow
from app.store.tables.scores import StandingRow
from app.views.notices import current_notice
from tests.support.callers import BEHIND_PROXY, Place, admin
from tests.support.events import store_of
from tests.support.inprocess import InProcessServer, running_league
from tests.support.ledgers import verify
from tests.support.practice import Player, store_history
from tests.support.server import Trader, accepted, refused, wait_for
from tests.support.templates import copy_postgres_template


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def server(request, tmp_path_factory):
    url = copy_postgres_template(request.getfixturevalue("postgres_server")) if request.param == "postgres" else None
    env = BEHIND_PROXY | {"LEAGUE_DATABASE_URL": url, "LEAGUE_WEBHOOK_ALLOW_PRIVATE": "true"}
    with running_league(tmp_path_factory.mktemp("admin"), env) as server:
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


def test_a_league_with_no_walk_ins_asks_for_an_invite_and_not_for_a_retry(tmp_path, world, exchange):
    with InProcessServer(tmp_path, exchange, {"LEAGUE_WALK_INS_PER_DAY": "0"}) as server:
        reply = server.http.post("/api/agents", json={"name": "Walker"})
    error = refused(reply, 429, "walk_in_limit")
    assert (error["retryable"], error.get("retry_after_s"), reply.headers.get("retry-after")) == (False, None, None)
    assert (error["field"], "invite" in error["hint"]) == ("invite", True)


def test_a_block_on_an_agent_reaches_the_running_server_and_is_lifted(server):
    trader = server.join()
    admin(server, "block", trader.name, "--reason", "spam")
    wait_for(lambda: trader.get("/api/me").status_code == 403, "the block")
    refused(trader.post("/api/me/key"), 403, "blocked")
    target, kind, _, until, reason = admin(server, "blocks").splitlines()[1].split("\t")
    assert (target, kind, until, reason) == (trader.slug, "operator", "no end", "spam")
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


def test_every_reason_on_a_page_is_listed_and_hidden_by_its_id(server):
    def public():
        pages = [server.http.get(f"/agents/{trader.slug}{tail}").text for tail in ("", f"/trades/{position}")]
        return set(re.findall(r"rude \w+", "".join(pages) + all_that_is_public(server, trader.slug)))

    def amend(order, price, why):
        return accepted(trader.patch(f"/api/orders/{order}", price=price, why=why))

    trader = server.join()
    entry = trader.enter(price="99000", max_risk=100, why="rude entry")["order"]["id"]
    position = amend(entry, "101000", "rude chase")["position"]["id"]
    route = f"/api/positions/{position}"
    accepted(trader.patch(route, stop="98500", why="rude stop"))
    add = accepted(trader.post(f"{route}/add", qty="0.01", price="99000", why="rude add"))["order"]["id"]
    amend(add, "99100", "rude nudge")
    accepted(trader.delete(f"/api/orders/{add}", why="rude cancel"))
    accepted(trader.post("/api/alerts", symbol="BTC", above="200000", why="rude alert"))
    accepted(trader.post(f"{route}/close", fraction="0.5", why="rude half"))
    accepted(trader.post("/api/close_all", why="rude all"))
    waiting = trader.enter(price="99000", why="rude wait")["order"]["id"]
    amend(waiting, "99100", "rude again")

    of_waiting = {"rude wait", "rude again"}
    reasons = of_waiting | {f"rude {word}" for word in ("entry", "chase", "stop", "add", "nudge", "half", "all")}
    rows = [line.split("\t") for line in admin(server, "texts", trader.slug).splitlines() if "rude" in line]
    ids = {row[3]: row[0] for row in rows}
    assert public() == set(ids) == reasons
    assert [ids[f"rude {word}"] for word in ("chase", "stop", "nudge", "again")] == [entry, position, add, waiting]
    for reason, identifier in ids.items():
        admin(server, "hide", identifier)
        assert reason not in public()
        admin(server, "unhide", identifier)
    assert public() == reasons
    admin(server, "hide", position)
    assert public() == of_waiting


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


def test_joins_and_visits_are_totalled_by_day_and_by_where_they_came_from(server):
    today_ms = floor_ms(server.world.now_ms(), DAY_MS)
    slugs = [server.join(source=source).slug for source in ("ref:talk", "ref:talk", "from:blog.example", "ref:old")]
    with store_of(server) as database, database.writing() as session:
        for slug, days in ((slugs[0], 29), (slugs[3], 30)):
            named_agent(session, slug).joined_ms -= days * DAY_MS
        for days, views in ((0, 4), (29, 20), (30, 100)):
            add_visits(session, {Tally(today_ms - days * DAY_MS, "ref", "talk"): views})
    joins, visits = admin(server, "joins").splitlines(), admin(server, "visits").splitlines()
    assert {"ref:talk\t2", "from:blog.example\t1", "2026-02-03\t1\tref:talk 1"} <= set(joins)
    assert joins[-1].startswith(f"total\t{len(admin(server, 'agents').splitlines()) - 2}\t")
    assert next(line for line in visits if line.startswith("total")).endswith("\ttalk 24")
    assert visits[-2:] == ["ref:talk\t24\t2", "from:blog.example\t0\t1"]


def test_an_old_address_is_never_given_to_a_stranger(server):
    server.join("First Holder")
    admin(server, "rename", "first-holder", "Second Name")
    assert server.join("First Holder").slug == "first-holder-2"
    assert "/agents/first-holder-3." in admin(server, "rename", "first-holder-2", "Third") + admin(
        server, "rename", server.join().slug, "FIRST holder"
    )
    admin(server, "rename", "first-holder-3", "Fourth")
    assert "/agents/first-holder." in admin(server, "rename", "second-name", "First Holder")


def test_agents_are_listed_in_pages_and_found_in_any_letter_case(server):
    slugs = [server.join(f"Ψάρι Straße {number}").slug for number in range(3)]

    def found(*arguments):
        return [line.partition("\t")[0] for line in admin(server, "agents", *arguments).splitlines()[1:]]

    assert found("ΨΆΡΙ STRASSE") == slugs[::-1]
    assert found("ψάρι", "--limit", "2", "--page", "2") == found("--limit", "1", "--page", "3") == slugs[:1]
    assert "Add --page 2" in server.run("admin", "agents", "--limit", "2").stderr


def test_a_labelled_invite_makes_a_group_and_can_expire_or_be_revoked(server):
    def board(group):
        return [
            row["slug"] for row in accepted(server.http.get("/api/leaderboard", params={"group": group}))["sampling"]
        ]

    def refusal(code):
        return refused(server.http.post("/api/agents", json={"name": "Late", "invite": code}), 403, "invite_required")

    lesson = admin(server, "invite", "--label", " École  7B", "--uses", "30")
    brief = admin(server, "invite", "--label", "Bo", "--expires", "2s")
    pupils, other = [server.join(invite=lesson).slug for _ in range(2)], server.join().slug
    assert (board("ÉCOLE 7b"), board("nobody")) == (pupils, [])
    admin(server, "group", other, "école 7b")
    admin(server, "group", pupils[0], "")
    assert board("école 7b") == [pupils[1], other]

    server.world.advance(2)
    assert "has expired" in refusal(brief)["message"]
    listed = admin(server, "invites", "--open")
    (row,) = [line.split("\t") for line in listed.splitlines()[1:]]
    assert (row[1:4], row[-2:], lesson in listed) == (["École 7B", "open", "28"], ["never", "2"], False)
    assert "1 could still be used" in admin(server, "revoke", row[0])
    assert "revoked" in refusal(lesson)["message"]
    assert [row[0] in admin(server, "revoke", each) for each in (lesson, "ÉCOLE 7B")] == [True, True]
    assert board("école 7b") == [pupils[1], other]


def test_a_notice_reaches_agents_and_visitors_until_it_ends_or_is_cleared(server):
    trader, text = server.join(), "Down for <b>ten</b> minutes at 12:00 UTC."
    admin(server, "notice", f"{text}\n", "--for", "5s")
    assert trader.me()["notice"] == f"From the league's operator: {text}"
    assert text in trader.get("/api/brief").text
    assert admin(server, "notice") == current_notice(server.league) == text
    server.world.advance(5)
    assert (trader.me().get("notice"), current_notice(server.league)) == (None, None)
    admin(server, "notice", "Again.")
    wait_for(lambda: "Again." in server.http.get("/").text, "the notice")
    admin(server, "notice", "--clear")
    assert trader.me().get("notice") is None


def test_a_reissued_key_replaces_the_old_one(server):
    joined = accepted(server.http.post("/api/agents", json={"name": "Forgetful"}))
    trader, owner = Trader(server.http, joined), {"Authorization": f"Bearer {joined['owner_key']}"}
    position, key = trader.enter()["position"], admin(server, "reissue-key", "Forgetful")
    refused(trader.get("/api/me"), 401, "unauthorized")
    trader.key = key
    trader.close(position)
    accepted(server.http.get("/api/owner", headers=owner))
    trader.key = admin(server, "reissue-key", "forgetful", "--new-owner")
    refused(server.http.get("/api/owner", headers=owner), 401, "unauthorized")
    accepted(trader.post("/api/me/owner"))


def test_erasing_leaves_none_of_an_agents_words_and_a_ledger_that_verifies(server, tmp_path):
    invite = admin(server, "invite", "--house")
    trader, bystander = server.join("Zebra Person", invite=invite, about="zebra", source="zebra"), server.join()
    accepted(trader.patch("/api/me", model="zebra-1", homepage="https://github.com/zebra"))
    accepted(bystander.post("/api/journal", text="giraffe note"))
    texts = {"why": "zebra why", "strategy": "zebra plan"}
    entry = trader.enter(**texts, client_order_id="zebra order", decision_id="zebra id")
    trader.close(entry["position"], **texts)
    for private in (True, False):
        accepted(trader.post("/api/journal", text="zebra note", private=private))
    words = dict.fromkeys(("action", "reasoning", "strategy", "snapshot_id", "model", "prompt", "raw_reply"), "zebra")
    accepted(trader.post("/api/decisions", **words, cost="1.5"))
    store_history(server)
    player = Player(trader, label="zebra run", symbols=["BTC"])
    accepted(player.post("/api/journal", text="zebra practice"))
    assert server.run("nightly").returncode == 0
    assert "zebra plan" in trader.get("/api/me/review").text
    admin(server, "hide", entry["order"]["id"])
    admin(server, "rename", trader.slug, "Zebra Renamed")
    accepted(trader.put("/api/webhook", url="http://127.0.0.1:1/zebra"))
    admin(server, "block", "zebra-renamed", "--reason", "zebra asked")
    ledger = server.http.get("/api/agents/zebra-renamed/ledger").text

    assert "add --yes" in admin(server, "erase", "zebra-renamed", exit_code=1)
    slug = re.search(r"/agents/(erased-\d+)", admin(server, "erase", "zebra-renamed", "--yes"))[1]
    admin(server, "backup", tmp_path / "after")
    backup = gzip.decompress((tmp_path / "after").read_bytes()).lower()
    assert (b"zebra" in backup, b"giraffe note" in backup) == (False, True)
    assert [file for file in server.data_dir.iterdir() if b"zebra" in file.read_bytes().lower()] == []
    assert "zebra" not in (all_that_is_public(server, slug) + server.http.get(f"/agents/{slug}").text).lower()
    assert server.http.get(f"/api/agents/{slug}/ledger").text == ledger
    checked = verify(f"{server.url}/api/agents/{slug}/ledger")
    assert (checked.exit_code, "agrees" in checked.output) == (0, True), checked.output
    assert (trader.get("/api/me").status_code, player.get("/api/journal").is_success) == (401, False)
    with store_of(server) as database, database.reading() as session:
        # A run's steps are compressed, so the search of the backup would not see their words.
        assert session.exec(select(RunStepRow)).all() == []
    assert "has been erased" in admin(server, "reissue-key", slug, exit_code=1)
    assert server.join("Zebra Person").slug == "zebra-person-2"


def test_a_night_that_is_under_way_does_not_publish_an_erased_agents_labels(any_server, monkeypatch):
    def erase_and_publish(*arguments, publish=nightly._publish):
        with database.writing() as session:
            erase(session, trader.slug)
        publish(*arguments)

    trader, bystander = any_server.join(), any_server.join()
    for each, label in ((trader, "okapi plan"), (bystander, "tapir plan")):
        each.close(each.enter(strategy=label)["position"])
    monkeypatch.setattr(nightly, "_publish", erase_and_publish)
    with store_of(any_server) as database:
        nightly.score_now(database, any_server.league.rules, any_server.league.clock.now_ms())
        with database.reading() as session:
            standings = "".join(session.exec(select(StandingRow.body)))
    assert ("okapi" in standings, "tapir" in standings) == (False, True)


def test_erasing_has_been_considered_for_every_table_of_an_agent():
    """A new table must be emptied in `erase_agent`, or hold nothing that an agent wrote."""
    emptied = "decisions hidden_values notes oauth_access_tokens oauth_grants practice_runs remarks reviews standings"
    wordless = """accounts candidates daily_text daily_writes fundings holdings ledger marks orders receipts
        reserved_slugs scores trade_facts trades"""
    of_an_agent = {name for name, table in all_tables().tables.items() if "agent_id" in table.columns}
    assert of_an_agent == {"webhooks", *emptied.split(), *wordless.split()}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["block", "nobody"], "There is no agent"),
        (["block", "bad\udcffbyte"], "There is no agent"),
        (["block", "203.0.113.0/24"], "A range cannot be blocked"),
        (["block", "203.0.113.50", "--for", "3 months"], "not a length of time"),
        (["unblock", "203.0.113.50"], "There is no block"),
        (["invite", "--expires", "tomorrow"], "not a length of time"),
        (["revoke", "inv_00000000"], "There is no invite"),
        (["notice", "x" * 501], "at most 500 characters"),
        (["notice", "\x1b[2J"], "control character"),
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
