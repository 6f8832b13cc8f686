"""A short season: its result is frozen at the end, and its archive is enough to check it."""

import hashlib
import io
import json
import re
from decimal import Decimal
from zipfile import ZipFile

import pandas as pd
import pytest
from typer.testing import CliRunner

from app.access.invites import make_invite
from app.cli.main import league
from app.contract.exports import ResultLine, SnapshotLine
from app.engine.times import DAY_MS, HOUR_MS, rfc3339
from app.settings import Settings
from tests.support.contest_exchange import ContestExchange
from tests.support.contest_showcase import TODAY_MS, rulebook_file
from tests.support.inprocess import InProcessServer, World
from tests.support.ledgers import store_of, verify
from tests.support.seeding import new_store
from tests.support.server import ROOT, accepted, refused, wait_for

START_MS = TODAY_MS + 2 * DAY_MS
END_MS = START_MS + 6 * HOUR_MS
BYBIT = """
[venues.bybit]
taker_fee = "0.001"
maker_fee = "0.001"
slippage = "0"
symbols = ["ETHUSDT"]
context = ["BTCUSDT"]
"""
PROMPT, REPLY = 'Line one\n"two", 日本語', '=[{"action": "open_long"}]'


def invited(server, name):
    with store_of(server) as database, database.writing() as session:
        code = make_invite(session, house=False, now_ms=START_MS)
    return server.join(name, invite=code, about="Only for the operator.")


def quote_eth(exchange, mid):
    exchange.quote("bybit", "ETHUSDT", mid - 1, mid + 1)


def board(server):
    return accepted(server.http.get("/api/leaderboard"))


def download(server):
    reply = server.http.get("/api/export/archive")
    assert reply.headers["content-type"] == "application/zip"
    return reply.content


@pytest.fixture(scope="module")
def season(tmp_path_factory):
    """One agent is long 2 ETH and another short 1 from 3,000, and the season ends with ETH at 3,300."""
    folder = tmp_path_factory.mktemp("season")
    file = rulebook_file(folder, "season", (START_MS, END_MS), BYBIT)
    with World(rfc3339(START_MS + HOUR_MS)) as world, ContestExchange(world=world) as exchange:
        quote_eth(exchange, 3000)
        with InProcessServer(folder, exchange, {"LEAGUE_VENUES": "bybit"}, rulebook=file, snapshots=True) as server:
            server.snapshot = snapshot = accepted(server.http.get("/api/snapshot"))
            bear, server.bull = invited(server, "Bear"), invited(server, "Bull")
            call = {"snapshot_id": snapshot["id"], "prompt": PROMPT, "raw_reply": REPLY, "cost": "10"}
            decision = accepted(server.bull.post("/api/decisions", action="open_long", **call))["decision"]
            server.bull.enter(symbol="ETH", qty="2", stop="2000", decision_id=decision["id"])
            bear.enter(symbol="ETH", side="sell", qty="1", stop="4000")
            accepted(bear.post("/api/journal", text="For all to read."))
            accepted(bear.post("/api/journal", text="Only for me.", private=True))
            quote_eth(exchange, 3300)
            wait_for(lambda: Decimal(server.market("ETH", "bybit")["bid"]) == 3299)
            server.running_board, server.running_archive = board(server), download(server)
            server.stop()
            world.jump((END_MS + 2 * DAY_MS - world.now_ms()) / 1000)
            server.start("alive")
            wait_for(lambda: board(server)["final"], "the final result")
            yield server


@pytest.fixture(scope="module")
def archive(season, tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    ZipFile(io.BytesIO(download(season))).extractall(folder)
    return folder


def test_ranks_follow_the_price_until_the_end(season):
    running = season.running_board
    assert (running["ranked_by"], running["final"], running["as_of"]) == ("return", False, None)
    # Entry fees are $6 and $3.
    assert [(row["rank"], row["slug"], row["return_pct"], row["skill"]) for row in running["ranked"]] == [
        (1, "bull", pytest.approx(5.94), None),
        (2, "bear", pytest.approx(-3.03), None),
    ]
    assert json.loads(ZipFile(io.BytesIO(season.running_archive)).read("manifest.json"))["final"] is False


def test_the_standings_are_those_worked_out_by_hand(season, archive):
    table = pd.read_csv(archive / "standings.csv")
    assert table[["rank", "slug", "equity", "trades"]].values.tolist() == [
        [1, "bull", 10_000 + 600 - 6 - 6.6, 1],
        [2, "bear", 10_000 - 300 - 3 - 3.3, 1],
    ]
    # Holding gained 10% on its half in ETH, and the winner's model cost 0.1% of the capital.
    expected = pytest.approx([5.874 - 5 - 0.1, -3.063 - 5])
    assert table.cost_adjusted_pct.tolist() == expected
    assert [row["cost_adjusted_pct"] for row in board(season)["ranked"]] == expected
    assert board(season)["as_of"] == rfc3339(END_MS)


def test_a_trade_leads_to_its_prompt_its_reply_and_its_snapshot(season, archive):
    [trade] = pd.read_csv(archive / "agents/bull/trades.csv").itertuples()
    decisions = {each["id"]: each for each in json.loads((archive / "agents/bull/decisions.json").read_bytes())}
    decision = decisions[trade.decision_id]
    assert (decision["prompt"], decision["raw_reply"], trade.exit_reason) == (PROMPT, REPLY, "ended")

    [line] = map(json.loads, (archive / "snapshots.jsonl").read_bytes().splitlines())
    assert line["snapshot"]["id"] == decision["snapshot_id"]
    [card] = [each for each in line["snapshot"]["scorecards"] if each["symbol"] == "ETHUSDT"]
    assert float(card["price"]) == trade.entry_price == 3000
    assert [len(bar) for bar in line["bars"]["bybit:ETHUSDT"]["1h"][:1]] == [6]

    assert season.http.get("/api/export/snapshots").content == (archive / "snapshots.jsonl").read_bytes()
    assert season.http.get("/api/export/snapshots", params={"after": decision["snapshot_id"]}).content == b""
    assert refused(season.http.get("/api/export/snapshots?after=nothing"), 404, "not_found")["field"] == "after"


def test_it_holds_nothing_private(season, archive):
    everything = b"".join(path.read_bytes() for path in archive.rglob("*") if path.is_file()).decode()
    assert [each for each in ("Only for", season.bull.key, "127.0.0.1", "For all") if each in everything] == ["For all"]


def test_the_manifest_covers_every_file_and_the_ledgers_verify_offline(archive, monkeypatch):
    files = {str(path.relative_to(archive)): path.read_bytes() for path in archive.rglob("*") if path.is_file()}
    manifest = json.loads(files.pop("manifest.json"))
    assert manifest["final"]
    assert {each["path"]: each["sha256"] for each in manifest["files"]} == {
        path: hashlib.sha256(content).hexdigest() for path, content in files.items()
    }

    monkeypatch.chdir(archive)
    command = re.search(r"league verify (.*)", files["README.md"].decode())[1]
    for row in json.loads(files["standings.json"]):
        checked = verify(*command.replace("SLUG", row["slug"]).replace("HEAD_HASH", row["head_hash"]).split())
        assert (checked.exit_code, "agrees" in checked.output) == (0, True), checked.output


@pytest.mark.parametrize("content", [b"", b"{}", b'{"name": "\xff"}', b"[" * 100_000])
def test_a_damaged_rulebook_is_named(archive, tmp_path, content):
    (tmp_path / "rulebook.json").write_bytes(content)
    checked = verify(archive / "agents/bull/ledger.jsonl", "--rulebook", tmp_path / "rulebook.json")
    assert (checked.exit_code, "rulebook.json is wrong" in checked.output) == (2, True)


def test_nothing_after_the_end_changes_the_result_or_the_archive(season, tmp_path):
    before, page = download(season), board(season)
    quote_eth(season.exchange, 3100)
    accepted(season.bull.post("/api/decisions", action="hold", cost="500"))
    accepted(season.bull.post("/api/journal", text="Afterwards."))
    refused(season.http.post("/api/agents", json={"name": "Too Late", "invite": "any"}), 422, "season_over")
    assert (download(season), board(season)) == (before, page)
    assert accepted(season.http.get("/api/agents/bull"))["figures"]["model_cost"] == "10"

    store = ["--data-dir", str(season.data_dir)]
    assert "The result is final" in CliRunner().invoke(league, ["nightly", *store]).output
    write = ["admin", "archive", str(tmp_path / "season.zip"), *store]
    assert "with the final result" in CliRunner().invoke(league, write).output
    assert (tmp_path / "season.zip").read_bytes() == before
    assert "exists already" in CliRunner().invoke(league, write).output
    nowhere = CliRunner().invoke(league, ["admin", "archive", str(tmp_path / "no/such.zip"), *store])
    assert "Cannot write" in nowhere.output


def test_the_open_league_has_no_archive(tmp_path):
    new_store(Settings(), tmp_path).close()
    answer = CliRunner().invoke(league, ["admin", "archive", str(tmp_path / "a.zip"), "--data-dir", str(tmp_path)])
    assert (answer.exit_code != 0, "Only a contest" in answer.output) == (True, True)


def test_every_column_is_documented():
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs/exports.md").read_text()))
    assert {*ResultLine.__struct_fields__, *SnapshotLine.__struct_fields__} <= documented
