"""One busy run over every route, and then a search for what must be nowhere."""

import re
import secrets
from types import SimpleNamespace

import pytest
from argon2 import PasswordHasher
from sqlalchemy import select

from app.access.blocks import STRIKES
from app.operations.registry import OPERATIONS
from app.store.tables import all_tables
from tests.support.callers import BEHIND_PROXY, Place, admin
from tests.support.events import open_stream, read_events, store_of
from tests.support.inprocess import running_league
from tests.support.receiver import Receiver
from tests.support.server import accepted, refused, wait_for
from tests.support.templates import copy_postgres_template

PASTED = f"sk-ant-api03-{secrets.token_hex(20)}"
PASSWORD = secrets.token_hex(12)
PRIVATE = {"about": "zebra about", "source": "zebra source", "note": "zebra note", "client_order_id": "zebra-id"}
PAGES = [
    "/",
    "/agents/{slug}",
    "/agents/{slug}/badge.svg",
    "/recent-trades",
    "/join",
    "/owner",
    "/rules",
    "/reference",
    "/privacy",
]
GUIDES = ["/llms.txt", "/scoring.md", "/openapi.json", "/readyz", "/operator"]
REQUIRED = {"symbol": "BTC", "interval": "1m"}


def call_tool(place, name, arguments, headers=None):
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
    headers = {"Accept": "application/json, text/event-stream"} | (headers or {})
    return accepted(place.request("POST", "/mcp", headers, json=message))["result"]


def fill(path, values):
    return re.sub(r"\{(\w+)\}", lambda name: values[name[1]], path)


def read_all(caller, values, *, keyed):
    """The reply of every GET operation that does, or does not, need a key."""
    values, replies = values | REQUIRED, []
    for operation in OPERATIONS:
        if operation.keyed == keyed and not (operation.writes or operation.by_owner):
            for path in operation.paths:
                needed = (name for name, field in operation.input.model_fields.items() if field.is_required())
                query = {name: values[name] for name in needed if f"{{{name}}}" not in path}
                replies.append(caller.get(fill(path, values), **query))
    return replies


def paste_everywhere(place, trader, ids):
    """Puts the agent's key in each field of each operation in turn."""
    valid = {
        "symbol": "SOL",
        "side": "buy",
        "qty": "0.1",
        "stop": "98",
        "interval": "1m",
        "text": "hi",
        "action": "hold",
        "grant_id": "none",
        "run_id": "none",
        "alert_id": "none",
    }
    for operation in OPERATIONS:
        fields = operation.input.model_fields
        usual = {name: value for name, value in (valid | ids).items() if name in fields}
        for field in fields:
            given = usual | ({"name": secrets.token_hex(6)} if operation.name == "join" else {})
            given[field] = trader.key
            path = fill(operation.paths[0], given)
            rest = {name: value for name, value in given.items() if f"{{{name}}}" not in operation.paths[0]}
            reply = trader.request(operation.method, path, **{"json" if operation.writes else "params": rest})
            assert reply.status_code != 500, (operation.name, field)
        if operation.is_tool:
            call_tool(place, operation.name, usual | {"key": trader.key, PASTED: trader.key})


def busy_run(server, receiver):
    home, away, guesser = (Place(server, each) for each in ("203.0.113.41", "2001:db8:77::41", "198.51.100.41"))
    invite = admin(server, "invite")
    owner = home.join(about=PRIVATE["about"], source=PRIVATE["source"])
    other = away.join(invite=invite, about=f"Mine is {PASTED}", source=PASTED)
    keys = [owner.key, other.key, owner.owner_key]
    accepted(owner.put("/api/webhook", url=receiver.url))
    entry = owner.enter(why=f"My key is {owner.key}", client_order_id=PRIVATE["client_order_id"])
    waiting = owner.enter(symbol="ETH", qty="0.1", price="2900", stop="2850")["order"]
    texts = dict.fromkeys(("why", "strategy", "decision_id", "client_order_id"), owner.key)
    owner.close(owner.enter(symbol="SOL", qty="1", stop="98", **texts)["position"], why=PASTED)
    accepted(owner.post("/api/journal", text=PRIVATE["note"], private=True))
    accepted(owner.post("/api/journal", text=f"Remember {PASTED} and {owner.owner_key}", private=True))
    accepted(owner.request("POST", "/api/journal", json={"text": "Open."}, headers={"Idempotency-Key": owner.key}))
    ids = {"slug": owner.slug, "agent": owner.slug, "position_id": entry["position"]["id"], "order_id": waiting["id"]}

    paste_everywhere(away, other, ids)
    accepted(other.post("/api/decisions", action=PASTED, reasoning=PASTED, model=PASTED))
    assert not call_tool(away, "write_note", {"text": PASTED}, other.headers).get("isError")
    keys.append(call_tool(away, "join", {"name": "Over MCP"}, {"User-Agent": PASTED})["structuredContent"]["key"])
    keys.append(re.search(r"slk_[\w-]{43}", home.request("POST", "/join", data={"name": "By Browser"}).text)[0])
    with open_stream(server, owner.headers | {"X-Forwarded-For": home.address}) as socket:
        read_events(socket, 3)
        socket.send(owner.key)
    for path in ("/visit.gif", f"/{owner.key}", "/mcp", "/api/stream"):
        query = {"page": "/", "ref": owner.key, "referrer": f"http://{home.address}/"}
        home.request("GET", path, {"Referer": f"http://{home.address}/{owner.key}"}, params=query)
    for password in (owner.key, PASSWORD):
        home.request("POST", "/operator/login", data={"password": password})
    server.http.cookies.clear()
    for _ in range(STRIKES):
        guesser.request("GET", "/api/me", {"Authorization": f"Bearer {PASTED}"})
    refused(guesser.get("/api/rules"), 403, "blocked")
    admin(server, "block", guesser.address)
    other.key = accepted(other.post("/api/me/key"))["key"]
    wait_for(lambda: accepted(owner.get("/api/webhook"))["delivered_seq"], "a delivery")

    # A key without its prefix is still the key, and an IPv6 network still tells where someone is.
    hidden = [key[4:].lower() for key in (*keys, other.key, invite)] + [PASTED[13:45], PASSWORD]
    hidden += [home.address, "2001:db8:77", guesser.address]
    return SimpleNamespace(server=server, owner=owner, other=other, ids=ids, hidden=hidden, webhook=receiver.url)


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def run(request, tmp_path_factory):
    url = copy_postgres_template(request.getfixturevalue("postgres_server")) if request.param == "postgres" else None
    env = BEHIND_PROXY | {
        "LEAGUE_DATABASE_URL": url,
        "LEAGUE_WEBHOOK_ALLOW_PRIVATE": "true",
        "LEAGUE_OPERATOR_PASSWORD_HASH": PasswordHasher(1, 64, 1).hash(PASSWORD),
    }
    with Receiver() as receiver, running_league(tmp_path_factory.mktemp("privacy"), env, snapshots=True) as server:
        yield busy_run(server, receiver)


def test_no_public_route_shows_what_is_private(run):
    for caller in (Place(run.server), run.other, run.owner):
        replies = read_all(caller, run.ids, keyed=False) + [caller.get(fill(path, run.ids)) for path in PAGES + GUIDES]
        for reply in replies:
            assert reply.is_success or any(each in reply.url.path for each in ("snapshot", "archive", "/run")), (
                reply.url
            )
            shown = [word for word in ("zebra", run.webhook, *run.hidden) if word in reply.text.lower()]
            assert shown == [], reply.url


def test_an_agent_cannot_read_or_touch_anothers_things(run):
    def holdings():
        account = run.owner.me()
        return account["positions"][0]["stop"], account["orders"], account["head"]

    before, position = holdings(), f"/api/positions/{run.ids['position_id']}"
    for reply in (
        run.other.get(f"/api/orders/{run.ids['order_id']}"),
        run.other.delete(f"/api/orders/{run.ids['order_id']}"),
        run.other.patch(position, stop="99000"),
        run.other.post(f"{position}/add", qty="0.001"),
        run.other.post(f"{position}/close"),
    ):
        refused(reply, 404, "not_found")
    assert run.other.orders(client_order_id=PRIVATE["client_order_id"]) == []
    for reply in read_all(run.other, run.ids, keyed=True):
        assert not any(word in reply.text for word in ("zebra", run.webhook, run.ids["position_id"])), reply.url
    assert not run.other.enter(client_order_id=PRIVATE["client_order_id"])["replayed"]
    accepted(run.other.delete("/api/webhook"))
    assert accepted(run.owner.get("/api/webhook"))["url"] == run.webhook
    assert holdings() == before


def test_no_key_secret_or_address_is_in_the_store_or_the_log(run):
    server = run.server
    files = [path.read_bytes() for path in server.data_dir.iterdir() if path.is_file()]
    # Stopping writes what was still in memory.
    assert server.stop() == 0
    files += [path.read_bytes() for path in server.data_dir.iterdir() if path.is_file()]
    with store_of(server) as database, database.reading() as session:
        rows = [session.connection().execute(select(table)).all() for table in all_tables().sorted_tables]
    kept = repr([tuple(row) for table in rows for row in table]) + b"".join(files).decode("latin-1") + server.log
    # The other tests share it.
    server.start()
    assert PRIVATE["note"] in kept
    assert [word for word in run.hidden if word in kept.lower()] == []
