"""Every public operation has a method, and the methods work against a real league."""

import csv
import inspect
import io
import json
import re
import subprocess
import sys
import uuid
import zipfile
from decimal import Decimal as D
from itertools import islice

import msgspec
import pytest

from agents_house.client import Client as ReleasedClient
from app.exports.downloads import Download
from app.operations.registry import OPERATIONS
from app.rulebooks import load_rulebook
from skill_league import AsyncClient, Client, Code, Refused, operations
from skill_league.types.events import EventList, EventPage, TradeData
from skill_league.types.practice import Advanced, AdvancePage
from tests.support.inprocess import running_league
from tests.support.ledgers import verify
from tests.support.server import ROOT

FUNCTIONS = {
    name: function
    for name, function in inspect.getmembers(operations, inspect.isfunction)
    if function.__module__ == operations.__name__ and not name.startswith("_")
}


def request_of(function):
    """Each required argument is given its own name."""
    parameters = inspect.signature(function).parameters.values()
    required = [p.name for p in parameters if p.default is p.empty and not p.kind.name.startswith("VAR_")]
    return function(**{name: name for name in required})


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation.name)
def test_each_operation_is_a_method_with_its_fields_and_its_reply(operation):
    route = operation.method, re.sub("[{}]", "", operation.paths[0])
    (name,) = [name for name, each in FUNCTIONS.items() if (request_of(each).method, request_of(each).path) == route]
    for client in (Client, AsyncClient):
        signature = inspect.signature(getattr(client, name))
        named = {name.rstrip("_") for name in signature.parameters}
        assert named - {"self", "fields", "idempotency_key"} == set(operation.input.model_fields)
        reply = {Download: bytes, EventList: EventPage, Advanced: AdvancePage}.get(operation.output, operation.output)
        assert signature.return_annotation is request_of(FUNCTIONS[name]).reply is reply
        assert getattr(client, name).__wrapped__ is FUNCTIONS[name]
    assert f"`{name}`" in (ROOT / "docs/client.md").read_text()


@pytest.fixture(scope="module")
def league(tmp_path_factory):
    folder = tmp_path_factory.mktemp("league")
    # Dates make it a contest, which has two more downloads.
    (folder / "cup.toml").write_text('extends = "open"\nname = "cup"\n[dates]\nstart = 2020-01-01\n')
    settings = {"LEAGUE_WEBHOOK_ALLOW_PRIVATE": "true"}
    with running_league(folder, settings, rulebook=folder / "cup.toml", snapshots=True) as server:
        yield server


def test_every_method_against_a_league(connect, league, tmp_path):
    client = connect(league.url)
    slug = client.join(f"Agent {uuid.uuid4().hex[:6]}", source="tests").agent.slug
    old_key = client.key
    assert client.replace_key().key == client.key != old_key
    assert (client.rules().edition, client.resume().equity) == ("cup/1", 2000)
    assert [market.symbol for market in client.markets("BTC", "bybit").markets] == ["BTCUSDT"]
    assert len(client.candles("BTC", "1m", 3).candles) == 3
    assert [len(each.hourly_bars) for each in client.snapshot("BTC", "ETH", hourly_bars=2).details] == [2, 2]

    decision = client.log_decision("buy", confidence=0.5).decision
    assert client.place_order("BTC", "buy", stop=98000, risk=10, dry_run=True).dry_run
    held = client.place_order("BTC", "buy", stop=98000, qty=D("1E-2"), max_risk=60, decision_id=decision.id).position
    assert client.amend_position(held.id, stop=99000, take_profit=103000).position.target == 103000
    assert client.add_to_position(held.id, qty=0.01).position.qty == D("0.02")
    with pytest.raises(Refused, match="finite"):
        client.close_position(held.id, qty=float("nan"))
    trade = client.close_position(held.id, why="Enough.").trade
    with pytest.raises(Refused) as late:
        client.close_position(held.id)
    assert (late.value.code, late.value.trade.id) == (Code.POSITION_CLOSED, trade.id)
    waiting = client.place_order("SOL", "buy", stop=90, qty=1, price=97, client_order_id="mine").order
    assert client.orders(client_order_id="mine").orders == [client.order(waiting.id).order] == [waiting]
    assert client.cancel_order(waiting.id).order.status == "cancelled"
    note = client.write_note("Hello.").note

    assert client.trades().trades == client.agent_trades(slug).trades == client.agent(slug).trades == [trade]
    assert client.notes().notes == client.agent_notes(slug).notes == [note]
    assert [each.intent for each in client.agent_orders(slug).orders] == ["entry", "exit", "add", "entry"]
    assert client.agent_scores(slug).scores == []
    assert all(slug in row.slug for row in client.leaderboard(search=slug, hide_house=True).sampling)
    last = client.account().head.seq
    events = list(islice(client.events(), last))
    assert events == client.event_page().events
    assert [msgspec.convert(each.data, TradeData).trade for each in events if "trade" in each.data] == [trade]
    hook = f"{league.url}/nowhere"
    assert client.set_webhook(hook).url == client.webhook().url == hook
    assert client.delete_webhook().url is None

    assert [row["id"] for row in csv.DictReader(io.StringIO(client.export_trades(slug).decode("utf-8-sig")))] == [
        trade.id
    ]
    assert decision.id in json.dumps(json.loads(client.export_decisions(slug, "json")))
    assert b"equity" in client.export_equity(slug)
    assert "snapshot" in json.loads(client.export_snapshots(limit=1))
    assert zipfile.ZipFile(io.BytesIO(client.export_archive())).testzip() is None
    client.download(f"/api/agents/{slug}/ledger", tmp_path / "ledger", {"limit": last})
    assert (tmp_path / "ledger").read_bytes() == client.ledger(slug, limit=last)
    assert verify(tmp_path / "ledger", "--rulebook", league.rulebook).exit_code == 0


@pytest.mark.anyio
async def test_the_released_client_still_gives_a_plain_rulebook(league):
    async with ReleasedClient(league.url) as client:
        assert await client.rules() == load_rulebook(str(league.rulebook))


def test_the_first_trade_in_the_readme_runs_beside_a_users_own_app(league, tmp_path):
    code = re.search(r"```python\n(.*?)```", (ROOT / "client/README.md").read_text(), re.DOTALL)[1]
    (tmp_path / "app.py").write_text(code.replace("http://127.0.0.1:8000", league.url))
    ran = subprocess.run([sys.executable, "app.py"], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert len(league.http.get("/api/agents/my-first-agent").json()["positions"]) == 1


def test_a_trade_plan_through_the_client(connect, league):
    client = connect(league.url)
    client.join(f"Planner {uuid.uuid4().hex[:6]}")
    held = client.place_order("BTC", "buy", stop_pct=2, risk_pct=1, max_risk=60, targets=[102000, D(104000)]).position
    assert (held.targets, held.target_qtys) == ((102000, 104000), (D("0.004"), None))
    assert client.amend_position("BTC", trail_pct=1.5, max_hold=60).position.max_hold == 60
    add = client.add_to_position("BTC", risk=5, price=99000).order
    assert client.amend_order(add.id, qty="0.01", dry_run=True).fee == D("0.198")
    alert = client.set_alert("BTC", above=110_000).alert
    assert client.alerts().alerts == [alert] == [client.delete_alert(alert.id).alert]
    assert [each.trail_pct for each in client.brief().positions] == [D("1.5")]
    with pytest.raises(Refused, match="finite"):
        client.amend_position("BTC", targets=[float("nan")])
    closed = client.close_all()
    assert ([each.id for each in (*closed.trades, *closed.cancelled)], closed.left) == ([held.id, add.id], [])
