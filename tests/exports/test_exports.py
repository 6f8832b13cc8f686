"""Exports, as pandas, a spreadsheet and `league score` read them."""

import csv
import io
import json
import re
from decimal import Decimal

import pandas as pd
import pytest
from sqlmodel import update
from typer.testing import CliRunner

from app.access.invites import make_invite
from app.cli.main import league
from app.engine.accounts import Account
from app.engine.times import HOUR_MS, floor_ms, from_rfc3339, rfc3339
from app.exports.spreadsheet import csv_line
from app.leaderboard.nightly.run import score_now
from app.rulebooks import load_rulebook
from app.store.queries.agents import agent_by_slug
from app.store.queries.marks import Basket, write_marks
from app.store.tables.journal import DecisionRow
from tests.support.inprocess import running_league
from tests.support.ledgers import store_of
from tests.support.server import ROOT, accepted, refused
from tests.support.templates import copy_postgres_template

EXPORTS = ("trades", "equity", "decisions")
AWKWARD = 'a "quoted", two-line;\r\nreason, 日本語'


def export(trader, name, form="csv"):
    reply = trader.http.get(f"/api/export/{name}", params={"agent": trader.slug, "format": form})
    assert reply.status_code == 200, reply.text
    return reply.text


def frames(trader, name):
    return pd.read_csv(io.StringIO(export(trader, name))), pd.read_json(io.StringIO(export(trader, name, "json")))


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def any_server(request, tmp_path_factory):
    env = {}
    if request.param == "postgres":
        postgres = request.getfixturevalue("postgres_server")
        postgres.start()
        env["LEAGUE_DATABASE_URL"] = copy_postgres_template(postgres)
    with running_league(tmp_path_factory.mktemp("exports"), env) as server:
        yield server


@pytest.fixture
def database(any_server):
    with store_of(any_server) as database:
        yield database


def test_trades(any_server, database, tmp_path):
    trader, exchange = any_server.join(), any_server.exchange
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs/exports.md").read_text()))
    for name in EXPORTS:
        table, listing = frames(trader, name)
        assert set(table.columns) <= documented
        assert name == "equity" or (table.empty and listing.empty)
    refused(trader.get("/api/export/trades", agent="nobody"), 404, "not_found")

    reasons = ["=1+1", AWKWARD, "see https://example.com/x", *[None] * 12]
    for number, why in enumerate(reasons):
        position = trader.enter(symbol="SOL", qty="1", stop="90", why=why, strategy="-fade")["position"]
        exchange.quote("bybit", "SOLUSDT", 100 + number % 3, f"{100 + number % 3}.01")
        trader.close(position)
    trades = trader.trades()[::-1]
    table, listing = frames(trader, "trades")
    for frame, mark in ((table, "'"), (listing, "")):
        assert list(frame.id) == [trade["id"] for trade in trades]
        assert list(frame.pnl) == pytest.approx([float(trade["pnl"]) for trade in trades])
        assert (frame.pnl.min() < 0, frame.r.dtype, frame.why_withheld.sum()) == (True, "float64", 1)
        assert (list(frame.why.dropna()), frame.strategy[0]) == ([f"{mark}=1+1", AWKWARD], f"{mark}-fade")
        held_ms = from_rfc3339(trades[0]["closed_at"]) - from_rfc3339(trades[0]["opened_at"])
        assert frame.hold_seconds[0] == pytest.approx(held_ms / 1000)

    score_now(database, load_rulebook(), exchange.now_ms())
    published = accepted(trader.get(f"/api/agents/{trader.slug}/scores"))["scores"][0]
    for form in ("csv", "json"):
        (path := tmp_path / f"trades.{form}").write_bytes(export(trader, "trades", form).encode())
        score = json.loads(CliRunner().invoke(league, ["score", str(path), "--json"]).stdout)
        assert score["skill"] is not None
        assert score == {name: published[name] for name in score}


def test_equity(any_server, database):
    trader = any_server.join()
    with database.writing() as session:
        agent = agent_by_slug(session, trader.slug)
        first_ms = floor_ms(agent.joined_ms, HOUR_MS) + 2 * HOUR_MS
        for hour in range(260):
            account = Account(agent.id, balance=Decimal(2000 - hour // 2))
            write_marks(session, load_rulebook(), first_ms + hour * HOUR_MS, [account], {}, Basket())
    for frame in frames(trader, "equity"):
        frame = frame[frame["at"] >= rfc3339(first_ms)]
        assert list(frame.equity) == [2000 - hour // 2 for hour in range(260)]
        assert list(frame.return_pct) == pytest.approx([-(hour // 2) / 20 for hour in range(260)])
        assert set(frame.cycle.diff().dropna()) == {20}
        assert 20 < frame.cycle.iloc[0] <= 40


def test_decisions(any_server, database):
    with database.writing() as session:
        invite = make_invite(session, 0, house=True, uses=1)
    house, guest = any_server.join(invite=invite), any_server.join()
    call = {"action": "hold", "prompt": f" {AWKWARD}\n", "raw_reply": "@reply", "cost": 0.1 + 0.2, "input_tokens": "12"}
    assert accepted(house.post("/api/decisions", **call))["notice"] is None
    assert "only for house agents" in accepted(guest.post("/api/decisions", **call))["notice"]
    leak = dict.fromkeys(("action", "reasoning", "model", "prompt", "raw_reply"), f"key {house.key}")
    assert "a secret" in accepted(house.post("/api/decisions", **leak))["notice"]
    hidden = accepted(house.post("/api/decisions", action="rude", reasoning="rude", prompt="rude"))["decision"]
    with database.writing() as session:
        session.exec(update(DecisionRow).where(DecisionRow.id == int(hidden["id"][4:])).values(withheld="operator"))
    for number in range(55):
        accepted(house.post("/api/decisions", action="hold", latency_ms=number))

    table, listing = frames(house, "decisions")
    for frame, mark in ((table, "'"), (listing, "")):
        assert list(frame.latency_ms[3:]) == list(range(55))
        assert (list(frame.prompt.dropna()), list(frame.raw_reply.dropna())) == ([call["prompt"]], [f"{mark}@reply"])
        assert (frame.cost.sum(), frame.input_tokens.sum()) == (pytest.approx(0.3), 12)
        assert (frame.reasoning.count(), frame.reasoning_withheld.sum(), frame.action.count()) == (0, 2, 56)
    assert frames(guest, "decisions")[0].prompt.count() == 0


@pytest.mark.parametrize("text", ["=A1", "+1", "-1", "@x", "\t=A1", "\r=A1", "\nx", "  =A1", "\u200b-1", "＝A1"])
def test_text_that_could_be_a_formula_is_marked_and_numbers_are_not(text):
    line = csv_line([text, Decimal("-1E-8"), -1.5, None, "a=b"])
    assert list(csv.reader(io.StringIO(line, newline=""))) == [[f"'{text}", "-0.00000001", "-1.5", "", "a=b"]]
