"""/openapi.json is valid, and true of what the server sends. FUZZ_EXAMPLES=100 makes the fuzzing longer."""

import json
import os
import subprocess
import sys

import pytest
import schemathesis
from jsonschema import Draft202012Validator

from app.engine.events import EVENT_TYPES
from tests.support.inprocess import running_league
from tests.support.practice import Player, store_a_week
from tests.support.server import accepted, wait_for
from tests.support.services import free_port

CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    settings = {"LEAGUE_WEBHOOK_ALLOW_PRIVATE": "true"}
    with running_league(tmp_path_factory.mktemp("openapi"), settings, snapshots=True) as server:
        wait_for(lambda: server.http.get("/api/snapshot").is_success, "the first snapshot")
        yield server


@pytest.fixture(scope="module")
def document(server):
    return server.http.get("/openapi.json").json()


def entries(document):
    return {
        entry["operationId"]: (method, path, entry)
        for path, methods in document["paths"].items()
        for method, entry in methods.items()
    }


def test_it_is_valid_openapi(server, document):
    schemathesis.openapi.from_dict(document).validate()
    assert (document["openapi"], document["servers"]) == ("3.1.0", [{"url": server.url}])
    assert len(entries(document)) == sum(map(len, document["paths"].values()))


def test_a_trading_route_is_described_in_full(document):
    close = document["paths"]["/api/positions/{position_id}/close"]["post"]
    assert [(each["name"], each["in"]) for each in close["parameters"]] == [
        ("position_id", "path"),
        ("Idempotency-Key", "header"),
    ]
    fields = close["requestBody"]["content"]["application/json"]["schema"]["properties"]
    assert fields.keys() == {
        "qty",
        "fraction",
        "why",
        "client_order_id",
        "strategy",
        "decision_id",
        "snapshot_id",
        "dry_run",
    }
    assert close["responses"].keys() == {"200", "400", "401", "403", "404", "409", "413", "422", "429", "503"}
    [[scheme]] = close["security"]
    assert document["components"]["securitySchemes"][scheme]["scheme"] == "bearer"
    assert document["paths"]["/api/markets"]["get"]["security"] == []
    assert document["components"]["schemas"]["TradeView"]["properties"]["pnl"]["type"] == "string"


def test_events_are_discriminated_by_type(document):
    schemas = document["components"]["schemas"]
    event = schemas["EventView"]
    mapping = event["discriminator"]["mapping"]
    assert (event["discriminator"]["propertyName"], mapping.keys()) == ("type", EVENT_TYPES.keys())
    assert [each["$ref"] for each in event["oneOf"]] == list(mapping.values())
    finished = schemas[mapping["trade.finished"].rpartition("/")[2]]["properties"]
    assert (finished["type"]["enum"], finished["data"]["$ref"].rpartition("/")[2]) == (["trade.finished"], "TradeData")


def test_a_success_of_every_route_fits_its_schema(server, document):
    """Fuzzing seldom gets past the rules, so this walks through every route with input that does."""
    trader, unvisited = server.join(), entries(document)
    known = dict(unvisited)

    def visit(name, caller=trader, /, **fields):
        method, path, entry = known[name]
        unvisited.pop(name, None)
        in_path = {each["name"]: fields.pop(each["name"]) for each in entry["parameters"] if each["in"] == "path"}
        place = "json" if "requestBody" in entry else "params"
        owner = {"Authorization": f"Bearer {trader.owner_key}"} if entry["security"] == [{"owner_key": []}] else {}
        reply = caller.request(method, path.format(**in_path), headers=owner, **{place: fields})
        assert reply.is_success, f"{name}: {reply.text}"
        media_type = reply.headers["content-type"].partition(";")[0]
        content = entry["responses"][str(reply.status_code)]["content"][media_type]
        if media_type != "application/json":
            return None
        Draft202012Validator(content.get("schema", {}) | {"components": document["components"]}).validate(reply.json())
        return reply.json()

    order = {"symbol": "BTC", "side": "buy", "qty": "0.01", "stop": "98000", "why": "A tour", "strategy": "tour"}
    visit("join", name="The Tourist")
    visit("place_order", **order, dry_run=True)
    position = visit("place_order", **order, max_risk=50)["position"]["id"]
    visit("amend_position", position_id=position, target="104000")
    visit("add_to_position", position_id=position, qty="0.001")
    visit("close_position", position_id=position)
    waiting = visit("place_order", **order, price="99000", expires_in=600)["order"]["id"]
    visit("get_order", order_id=waiting)
    visit("amend_order", order_id=waiting, price="98900")
    visit("cancel_order", order_id=waiting)
    visit("place_order", **order)
    visit("close_all")
    visit("delete_alert", alert_id=visit("set_alert", symbol="BTC", above="200000")["alert"]["id"])
    visit("write_note", text="A note")
    visit("log_decision", action="hold", confidence=0.5, cost="0.01")
    visit("get_candles", symbol="BTC", interval="1m")
    visit("get_snapshot")
    visit("get_snapshot", symbols="BTC", form="brief")
    visit("set_webhook", url=f"http://127.0.0.1:{free_port()}/")
    visit("get_webhook")
    visit("delete_webhook")
    store_a_week(server)
    discarded = visit("start_practice", days=1)["run"]["id"]
    visit("discard_practice", run_id=discarded)
    player = Player(trader)
    player.buy(stop=0.999)
    for name in ("get_run", "advance", "finish_practice", "get_result"):
        visit(name, player)
    # Only a contest has these. Neither is JSON, and tests/exports/test_archive.py reads both.
    del unvisited["export_snapshots"], unvisited["export_archive"]
    for name, (method, _, entry) in list(unvisited.items()):
        if method == "get":
            needed = {each["name"]: trader.slug for each in entry["parameters"] if each["required"]}
            formats = [each["schema"]["enum"] for each in entry["parameters"] if each["name"] == "format"]
            for extra in [{"format": each} for each in formats[0]] if formats else [{}]:
                visit(name, **needed, **extra)
    visit("resume")
    visit("retire")
    visit("set_profile", model="A model", homepage="https://github.com/example/agent")
    # These need an agent from before owners, or an app that has signed in. Their own tests have those.
    del unvisited["set_owner"], unvisited["revoke_grant"], unvisited["revoke_owned_grant"]
    trader.key = visit("replace_owned_key", slug=trader.slug)["key"]
    visit("replace_owner_key")
    visit("replace_key")
    assert list(unvisited) == []


@pytest.mark.timeout(1200)
def test_fuzzing_finds_no_server_error_and_no_reply_off_the_schema(server, tmp_path):
    trader = server.join()
    trader.close(trader.enter(why="History")["position"])
    waiting = accepted(trader.order(symbol="ETH", qty="0.1", price="2900", stop="2800"))["order"]
    real = {
        "slug": trader.slug,
        "agent": trader.slug,
        "symbol": "BTC",
        "body.symbol": "SOL",
        "body.venue": "bybit",
        "position_id": trader.enter(max_risk=100)["position"]["id"],
        "order_id": waiting["id"],
    }
    config = ["[parameters]", "wait = 0"]
    config += [f'"{name}" = {{ dictionary = "d{number}", probability = 0.7 }}' for number, name in enumerate(real)]
    config += [f"[dictionaries.d{n}]\nvalues = {json.dumps([value])}" for n, value in enumerate(real.values())]
    (tmp_path / "schemathesis.toml").write_text("\n".join(config))
    longer = os.environ.get("FUZZ_EXAMPLES")
    run = subprocess.run(
        [
            *(sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"),
            *("--header", f"Authorization: Bearer {trader.key}", "--checks", ",".join(CHECKS)),
            # A webhook would make the server contact made-up hosts, and a new key would end the run's own.
            *("--exclude-path", "/api/webhook", "--exclude-path", "/api/me/key"),
            *("--exclude-path", "/api/me/retire"),
            # Made-up keys would earn this address a block, and every later reply would be that refusal.
            *("--generation-with-security-parameters", "false"),
            *("--phases", "coverage,fuzzing" if longer else "fuzzing", "--max-examples", longer or "5"),
            *("--generation-deterministic", "--suppress-health-check", "all", "--request-timeout", "60", "--no-color"),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    print(run.stdout, run.stderr)
    assert run.returncode == 0
    assert trader.get("/api/me").status_code == 200
    assert "Traceback" not in server.log
