"""A program that was written against the release keeps working."""

import re
import tomllib
from functools import reduce
from importlib import import_module

import pytest

from tests.release.compatibility import lost_values, openapi_breaks, signature_breaks, tool_breaks
from tests.support import mcp_calls, surface
from tests.support.exchange import Exchange
from tests.support.ledgers import verify
from tests.support.released import FROZEN, frozen, released_verify, run_released
from tests.support.server import ROOT, Server, accepted

EVERY_CALL = """
import asyncio
from agents_house.client import Client
from agents_house.errors import Refused

async def main(url):
    async with Client(url) as league:
        slug = (await league.join("Old Client")).agent.slug
        assert (await league.rules()).edition == "open/2"
        assert (await league.markets()).markets and (await league.candles("BTC", "1m", limit=3)).candles
        assert (await league.snapshot()).id and (await league.snapshot("BTC")).id
        decision = (await league.log_decision("buy", reasoning="Up.")).decision
        for venue in ("bybit", "hyperliquid"):
            fields = {"venue": venue, "qty": "0.01", "max_risk": 60, "decision_id": decision.id}
            held = (await league.place_order("BTC", "buy", stop=98000, **fields)).position
            await league.amend_position(held.id, stop=99000, target=103000)
            await league.add_to_position(held.id, qty="0.01")
            await league.close_position(held.id, fraction="0.5")
            assert len((await league.account()).positions) == 1
            assert (await league.close_position(held.id)).trade.exit_reason == "close"
        for kind, price in (("limit", 97), ("breakout", 103)):
            order = (await league.place_order("SOL", "buy", stop=90, qty=1, type=kind, price=price)).order
            assert [each.id for each in (await league.orders("waiting")).orders] == [order.id]
            await league.cancel_order(order.id)
        try:
            await league.place_order("BTC", "buy", stop=101000, qty="0.01")
        except Refused as refused:
            print(refused.code)
        await league.write_note("Still here.")
        head = (await league.resume()).head
        async for event in league.events():
            if event.seq == head.seq:
                break
        print(len((await league.trades()).trades), len((await league.orders()).orders), slug)

asyncio.run(main(sys.argv[1]))
"""


@pytest.fixture(scope="module")
def league(tmp_path_factory):
    with Exchange() as exchange, Server(tmp_path_factory.mktemp("league"), exchange.env) as server:
        yield server


def test_the_released_client_trades_and_the_released_verifier_passes_its_ledger(league):
    client = run_released(EVERY_CALL, league.url)
    assert client.stdout.split() == ["stop_wrong_side", "2", "10", "old-client"], client.stderr
    nightly = league.run("nightly")
    assert nightly.returncode == 0, nightly.stderr
    checked = released_verify(f"{league.url}/api/agents/old-client/ledger")
    assert checked.returncode == 0, checked.stdout + checked.stderr
    assert "agrees" in checked.stdout
    assert "Warning" not in checked.stdout


def test_the_released_verifier_can_fail(tmp_path):
    (tmp_path / "forged").write_text((FROZEN / "ledger.jsonl").read_text().replace('"2000"', '"2001"'))
    checked = released_verify(tmp_path / "forged")
    assert (checked.returncode, "FAILED at entry 1" in checked.stdout) == (1, True), checked.stderr


def test_todays_verifier_passes_the_released_ledger_and_its_score():
    head = frozen("league")["account"]["head"]["hash"]
    checked = verify(FROZEN / "ledger.jsonl", "--scores", FROZEN / "scores.json", "--head", head)
    assert checked.exit_code == 0, checked.output
    assert "agrees" in checked.output


def test_routes(league):
    assert sorted(set(openapi_breaks(frozen("openapi"), accepted(league.http.get("/openapi.json"))))) == []


def test_mcp_tools(league):
    tools = {tool["name"]: tool for tool in mcp_calls.result(league, "tools/list")["tools"]}
    assert list(tool_breaks(frozen("mcp_tools"), tools)) == []


@pytest.mark.parametrize("module", frozen("imports"))
def test_imports(module):
    breaks = []
    for name, old in frozen("imports")[module].items():
        value = reduce(getattr, name.split("."), import_module(module))
        if old is not None:
            breaks += [f"{name}: {each}" for each in signature_breaks(old, surface.signature(value))]
    assert breaks == []


def test_commands_and_flags():
    released, today = frozen("commands"), surface.commands(ROOT)
    for command, parameters in released.items():
        for name, old in parameters.items():
            new = today[command][name]
            assert set(old.pop("choices")) <= set(new["choices"]) or not new["choices"], (command, name)
            if old["required"]:
                del old["required"], old["default"]
        assert [name for name, new in today[command].items() if new["required"] and name not in parameters] == []
    assert list(lost_values(released, today)) == []


def test_settings():
    assert frozen("settings").keys() - surface.settings().keys() == set()


@pytest.mark.parametrize("name", frozen("rulebooks"))
def test_a_released_rulebook_file_gives_the_same_figures(name):
    today = surface.rulebook_figures(FROZEN / "rulebooks" / f"{name}.toml")
    assert list(lost_values(frozen("rulebooks")[name], today)) == []


@pytest.mark.parametrize("path", sorted((FROZEN / "rosters").iterdir()), ids=lambda path: path.name)
def test_a_released_roster_is_read(path):
    text = path.read_text(encoding="utf-8")
    keys = dict.fromkeys(re.findall(r'key_env = "(\w+)"', text), "not-a-key")
    agents = {agent["name"]: agent for agent in tomllib.loads(text)["agent"]}
    running = [name for name, agent in agents.items() if agents[agent.get("of", name)].get("enabled", True)]
    assert surface.roster_names(path, keys) == running
