"""The official clients sign in through a real browser, to a league with two API processes."""

import ssl
import subprocess
from contextlib import ExitStack

import psycopg
import pytest

from tests.support.browsing import PHONE, assert_accessible, assert_fits, visiting
from tests.support.oauth import ACCOUNT, App, Documents, is_let_in
from tests.support.programs import require_program
from tests.support.server import accepted, refused
from tests.support.signing_in import Front, python_client, typescript_client
from tests.support.topology import Topology

ORDER = {"symbol": "BTC", "side": "buy", "qty": 0.01, "stop": 98000}
# The rulebook's worked example, sold again at once.
PNL = "-1.50100075"


@pytest.fixture
def documents(tmp_path):
    """Over TLS, because both clients insist on an https id."""
    command = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert "
        "-subj /CN=documents -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run([require_program("OpenSSL", "openssl"), *command.split()], cwd=tmp_path, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with Documents(tls) as documents:
        yield documents


def call(client, tool, **arguments):
    client.send(tool, arguments)
    return client.receive()


def test_each_client_signs_in_trades_refreshes_and_is_shut_out(
    tmp_path, exchange, postgres_url, redis_url, browser, node, documents
):
    with ExitStack() as stack:
        front = stack.enter_context(Front())
        env = exchange.env | {
            "LEAGUE_DATABASE_URL": postgres_url,
            "LEAGUE_REDIS_URL": redis_url,
            "LEAGUE_PUBLIC_URL": front.url,
            "LEAGUE_VENUES": "bybit",
            "LEAGUE_WEBHOOK_ALLOW_PRIVATE": "true",
            "SSL_CERT_FILE": str(tmp_path / "cert"),
        }
        league = stack.enter_context(Topology(tmp_path, env, engines=1, jobs=0))
        front.serve(league.apis)
        callbacks = ["http://127.0.0.1/callback", "http://127.0.0.1/cimd/callback"]
        url, document = front.url + ACCOUNT, documents.publish(redirect_uris=callbacks)
        named = [
            ("Python App", python_client(url)),
            ("Published App", python_client(url, document)),
            ("TypeScript App", typescript_client(node, url, "v2")),
            ("Published App", typescript_client(node, url, "v2", document)),
            ("TypeScript App", typescript_client(node, url, "v1")),
        ]
        page = stack.enter_context(browser.new_context()).new_page()
        owner_key, held = None, []
        for number, (name, opening) in enumerate(named):
            client = stack.enter_context(opening)
            page.goto(call(client, "place_order", **ORDER)["open"])
            assert page.inner_text("h1") == f"Let {name} trade as your agent?"
            if owner_key is None:
                page.fill("#name", "Joined In A Chat")
                page.click("text=Join and allow")
                owner_key = page.inner_text("#owner-key")
                page.click("#continue")
            else:
                page.fill("#key", league.apis[0].join(f"Signed In {number}", owner_key=owner_key).key)
                page.click("button:text-is('Allow')")
            held.append((client, client.receive()["reply"]["position"]["id"]))

        for api in league.apis:
            api.kill()
        with psycopg.connect(postgres_url) as store:
            store.execute("UPDATE oauth_access_tokens SET expires_ms = 0")
        for api in league.apis:
            api.start()

        owner = {"Authorization": f"Bearer {owner_key}"}
        agents = accepted(league.apis[1].http.get("/api/owner", headers=owner))["agents"]
        for (client, position), agent in zip(held, agents, strict=True):
            assert call(client, "close_position", position_id=position)["reply"]["trade"]["pnl"] == PNL
            accepted(league.apis[1].http.delete(f"/api/owner/grants/{agent['grants'][0]['id']}", headers=owner))
            assert call(client, "get_account").keys() == {"open"}
        assert not any("Traceback" in process.log for process in league.everything)


def test_an_owner_signs_an_app_out_and_replaces_both_keys_on_a_phone(browser, server):
    trader, app = server.join("Lost Key"), App(server)
    tokens = app.sign_in(trader)
    with visiting(browser, server, PHONE) as page:
        page.goto(str(app.ask().url))
        assert_fits(page)
        assert_accessible(page)
        page.goto("/owner")
        page.fill("#owner_key", trader.owner_key)
        page.click("text=Show my agents")
        assert_fits(page)
        assert_accessible(page)
        page.click("text=Sign it out")
        assert "signed out" in page.inner_text("[role=status]")
        assert not is_let_in(server, tokens)
        page.click("text=Replace this agent’s key")
        page.click("button:text-is('Replace the key')")
        key = page.inner_text("#key")
        page.click("summary:text-is('Replace the owner’s key')")
        page.click("button:text-is('Replace the owner’s key')")
        owner_key = page.inner_text("#key:has-text('slo_')")
    refused(trader.get("/api/me"), 401, "unauthorized")
    trader.key = key
    assert trader.me()["slug"] == "lost-key"
    assert server.http.post("/owner", data={"owner_key": trader.owner_key}).status_code == 401
    assert "Lost Key" in server.http.post("/owner", data={"owner_key": owner_key}).text
