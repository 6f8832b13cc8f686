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

from app.cli.main import league
from app.engine.times import DAY_MS, HOUR_MS, from_rfc3339
from app.operations.invites import make_invite
from app.operations.spreadsheet import csv_line
from app.settings import Settings
from app.store.database import Database, database_url
from app.store.tables.journal import DecisionRow
from tests.support.server import ROOT, accepted, refused, wait_for

EXPORTS = ("trades", "equity", "decisions")
AWKWARD = 'a "quoted", two-line;\r\nreason, 日本語'


def export(trader, name, form="csv"):
    reply = trader.http.get(f"/api/export/{name}", params={"agent": trader.slug, "format": form})
    assert reply.status_code == 200, reply.text
    return reply.text


def frames(trader, name):
    return pd.read_csv(io.StringIO(export(trader, name))), pd.read_json(io.StringIO(export(trader, name, "json")))


@pytest.fixture
def database(any_server):
    database = Database(database_url(Settings(database_url=any_server.env["LEAGUE_DATABASE_URL"]), any_server.data_dir))
    yield database
    database.close()


def test_trades_and_equity(any_server, exchange, tmp_path):
    trader = any_server.join()
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs/exports.md").read_text()))
    for name in EXPORTS:
        table, listing = frames(trader, name)
        assert (table.empty, listing.empty, set(table.columns) - documented) == (True, True, set())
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

    any_server.kill()
    exchange.shift_clock(DAY_MS)
    any_server.start()
    published = wait_for(lambda: trader.get(f"/api/agents/{trader.slug}/scores").json()["scores"], "a night")[0]
    for form in ("csv", "json"):
        (path := tmp_path / f"trades.{form}").write_bytes(export(trader, "trades", form).encode())
        score = json.loads(CliRunner().invoke(league, ["score", str(path), "--json"]).stdout)
        assert score["skill"] is not None
        assert score == {name: published[name] for name in score}

    wait_for(lambda: export(trader, "equity", "json") != "[]\n", "a mark")
    me = trader.me()
    joined_ms = from_rfc3339(trader.get(f"/api/agents/{trader.slug}").json()["joined_at"])
    for frame in frames(trader, "equity"):
        last = frame.iloc[-1]
        assert last.equity == pytest.approx(float(me["balance"]))
        assert last.return_pct == pytest.approx((float(me["balance"]) - 2000) / 20)
        assert from_rfc3339(last["at"]) % HOUR_MS == 0
        assert 0 <= last.cycle - (from_rfc3339(last["at"]) - joined_ms) / 180_000 < 1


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
