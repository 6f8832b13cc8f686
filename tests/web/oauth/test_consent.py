"""Which clients may ask for consent, where they may be sent back to, and what the person is shown."""

import html
import re

import pytest

from app.web.oauth import clients
from tests.support.inprocess import InProcessServer, running_league
from tests.support.oauth import CALLBACK, App, Documents, is_let_in, query_of
from tests.support.server import accepted


@pytest.fixture(scope="module")
def league(tmp_path_factory):
    settings = {"LEAGUE_WEBHOOK_ALLOW_PRIVATE": "true", "LEAGUE_REGISTRATION_RATE": "1000/hour"}
    with running_league(tmp_path_factory.mktemp("consent"), settings) as server:
        yield server


@pytest.fixture(scope="module")
def documents():
    with Documents() as documents:
        yield documents


def is_refused_here(reply):
    return (reply.status_code, "location" in reply.headers, "cannot sign in" in reply.text) == (400, False, True)


def test_the_page_names_the_client_and_where_it_returns_to(league):
    app = App(league, client_name="<b>Claude</b>\u202e", redirect_uris=["https://аpp.example/back?from=league"])
    reply = app.ask(redirect_uri=None)
    assert "Let <bdi>&lt;b&gt;Claude&lt;/b&gt;</bdi> trade" in reply.text
    assert "back to <b>xn--pp-6kc.example</b>" in reply.text
    cancelled = query_of(html.unescape(re.search(r'id="cancel" href="(.+?)"', reply.text)[1]))
    assert [cancelled[name] for name in ("from", "error", "iss")] == ["league", "access_denied", league.url]
    assert "frame-ancestors 'none'" in reply.headers["content-security-policy"]
    assert (reply.headers["cache-control"], reply.cookies) == ("no-store", {})


def test_joining_twice_by_one_form_shows_the_same_keys(league):
    app = App(league)
    form = {"name": "Double Click", "token": re.search(r'name="token" value="(.+?)"', app.ask().text)[1]}
    first, second = (re.findall(r"sl[ko]_[\w-]{43}", app.ask(form).text) for _ in range(2))
    assert (len(first), second) == (2, first)


def test_a_space_is_no_owners_key_so_the_new_one_is_shown(league):
    by_consent = App(league).ask({"name": "Space One", "owner_key": " "})
    by_joining = league.http.post("/join", data={"name": "Space Two", "owner_key": " "})
    assert all(re.search(r"slo_[\w-]{43}", reply.text) for reply in (by_consent, by_joining))


def test_a_refused_form_grants_nothing_and_echoes_no_secret(league):
    trader, app = league.join(), App(league)
    for form, status in [
        ({"key": trader.owner_key}, 401),
        ({"key": trader.key + "x"}, 401),
        ({"other": "1"}, 401),
        ({"name": trader.name, "owner_key": trader.owner_key}, 409),
    ]:
        reply = app.ask(form)
        assert (reply.status_code, 'role="alert"' in reply.text) == (status, True)
        assert not re.search(r"sl[ko]_[\w-]{20}", reply.text)
    assert app.ask({"key": trader.key}, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert accepted(trader.get("/api/me/grants"))["grants"] == []


@pytest.mark.parametrize(
    ("asked", "is_own"),
    [
        ("http://127.0.0.1:50123/callback", True),
        ("http://localhost:50123/callback", True),
        ("http://localhost:50123/other", False),
        ("http://[::1]/callback", False),
        ("https://app.example:8443/callback", False),
        ("https://app.example/callback/../other", False),
        ("https://app.example/callback?more", False),
        ("https://app.example.evil.example/callback", False),
        ("nonsense", False),
        (None, False),
    ],
)
def test_only_a_loopback_port_may_differ_from_what_was_registered(league, asked, is_own):
    app = App(league, redirect_uris=[CALLBACK, "http://127.0.0.1/callback", "http://localhost:3000/callback"])
    reply = app.ask(redirect_uri=asked)
    assert "your own computer" in reply.text if is_own else is_refused_here(reply)


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"code_challenge": None}, "invalid_request"),
        ({"code_challenge_method": "plain"}, "invalid_request"),
        ({"response_type": "token"}, "unsupported_response_type"),
        ({"resource": "https://elsewhere.example/mcp/account"}, "invalid_target"),
    ],
)
def test_a_faulty_request_goes_back_unasked_only_to_loopback(league, fields, error):
    app, form = App(league, redirect_uris=[CALLBACK, "http://localhost/back"]), {"key": league.join().key}
    assert is_refused_here(app.ask(form, **fields))
    answer = query_of(app.ask(form, redirect_uri="http://localhost:9/back", **fields).headers["location"])
    assert (answer["error"], answer["iss"], "code" in answer) == (error, league.url, False)


def test_a_registration_keeps_only_safe_addresses(league):
    unsafe = ["javascript:alert(1)", "http://app.example/", "https://app.example/#x", "https://claude.ai@app.example/"]
    for uris in ([], unsafe, [f"https://app.example/{number}" for number in range(11)]):
        assert league.http.post("/register", json={"redirect_uris": uris}).status_code == 400
    assert App(league, redirect_uris=["editor://back", CALLBACK]).info["redirect_uris"] == [CALLBACK]
    assert league.http.post("/register", content="{").status_code == 400
    assert league.http.post("/register", json={"client_name": "x" * 70_000}).status_code == 413
    assert "urlencoded" in league.http.post("/token", json={}).json()["error_description"]


def test_registrations_are_limited_and_the_oldest_unused_make_room(tmp_path, world, exchange, monkeypatch):
    monkeypatch.setattr(clients, "MOST_UNUSED", 2)
    with InProcessServer(tmp_path, exchange, {"LEAGUE_REGISTRATION_RATE": "4/hour"}) as server:
        apps = [App(server)]
        apps[0].sign_in(server.join())
        for _ in range(3):
            world.advance(1)
            apps.append(App(server))
        assert [app.ask().status_code for app in apps] == [200, 400, 200, 200]
        over = server.http.post("/register", json={"redirect_uris": [CALLBACK]})
        assert (over.status_code, int(over.headers["retry-after"]) > 3000) == (429, True)


def test_an_agent_keeps_its_twenty_latest_grants(league):
    trader, app = league.join(), App(league)
    oldest = app.sign_in(trader)
    league.world.advance(1)
    for _ in range(20):
        app.code(trader)
    assert (len(accepted(trader.get("/api/me/grants"))["grants"]), is_let_in(league, oldest)) == (20, False)


def test_a_document_is_fetched_once_and_not_for_a_token(league, documents):
    # As ChatGPT's is.
    methods = {"token_endpoint_auth_method": "private_key_jwt", "token_endpoint_auth_methods_supported": ["none"]}
    app = App(league, address := documents.publish(headers={"cache-control": "max-age=1"}, **methods))
    assert f"described by <b>127.0.0.1:{documents.server_port}</b>" in app.ask().text
    tokens = app.sign_in(league.join())
    league.world.advance(1.5)
    assert is_let_in(league, accepted(app.refresh(tokens)))
    assert documents.fetched.count(address) == 1
    assert is_refused_here(app.ask(redirect_uri="https://elsewhere.example/"))
    assert documents.fetched.count(address) == 2


@pytest.mark.parametrize(
    ("published", "cause"),
    [
        ({"client_id": "https://claude.ai/client.json"}, "not that document"),
        ({"redirect_uris": None}, "not JSON with"),
        ({"body": b"<html>\xff"}, "not JSON with"),
        ({"body": b'{"a":' + b"[" * 9000}, "not JSON with"),
        ({"padding": "x" * 17_000}, "larger than 16 KiB"),
        ({"token_endpoint_auth_method": "client_secret_post"}, "must allow"),
        ({"status": 302, "headers": {"location": "/0/client.json"}}, "answered 302"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_document_is_refused_with_the_cause(league, documents, published, cause):
    reply = App(league, documents.publish(**published)).ask()
    assert (is_refused_here(reply), cause in reply.text) == (True, True)


def test_a_documents_address_holds_no_look_alike_letter(league, documents):
    reply = App(league, f"{documents.url}/\N{CYRILLIC SMALL LETTER ES}laude.json").ask()
    assert (is_refused_here(reply), "in ASCII" in reply.text) == (True, True)


def test_by_default_no_document_comes_from_a_private_address(server, documents):
    address = documents.publish()
    assert "must start with https" in App(server, address).ask().text
    assert "public internet" in App(server, address.replace("http:", "https:")).ask().text
    assert address not in documents.fetched
