"""Codes and tokens: what opens /mcp/account, for how long, and what ends that."""

import html
import re

import pytest
from sqlalchemy import select

from app.store.tables import all_tables
from tests.support import mcp_calls
from tests.support.events import store_of
from tests.support.inprocess import running_league
from tests.support.oauth import ACCOUNT, CALLBACK, App, bearer, is_let_in, query_of, use_tool
from tests.support.practice import store_a_week
from tests.support.server import accepted, refused, wait_for
from tests.support.templates import copy_postgres_template

DAY_S = 86_400


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def league(request, tmp_path_factory):
    url = copy_postgres_template(request.getfixturevalue("postgres_server")) if request.param == "postgres" else None
    with running_league(tmp_path_factory.mktemp("tokens"), {"LEAGUE_DATABASE_URL": url}) as server:
        yield server


def error_of(reply):
    assert reply.status_code in (400, 401), reply.text
    return reply.json()["error"]


def stored(server):
    with store_of(server) as database, database.reading() as session:
        return {table.name: session.connection().execute(select(table)).all() for table in all_tables().sorted_tables}


def test_a_client_finds_its_way_from_the_401(league):
    reply = mcp_calls.post(league, "tools/list", path=ACCOUNT)
    assert (reply.status_code, league.http.get(ACCOUNT).status_code) == (401, 401)
    [address] = re.findall(r'^Bearer resource_metadata="(.+?)"', reply.headers["www-authenticate"])
    resource = accepted(league.http.get(address))
    assert (resource["resource"], resource["authorization_servers"]) == (league.url + ACCOUNT, [league.url])
    metadata = accepted(league.http.get("/.well-known/oauth-authorization-server"))
    assert (metadata["issuer"], metadata["code_challenge_methods_supported"]) == (league.url, ["S256"])
    assert metadata["client_id_metadata_document_supported"]
    assert "none" in metadata["token_endpoint_auth_methods_supported"]
    assert league.http.get("/.well-known/oauth-protected-resource/mcp").status_code == 404


def test_a_signed_in_app_trades_and_never_meets_a_key(league):
    trader, other, app = league.join(), league.join(), App(league)
    location = app.ask({"key": f" {trader.key}\n"}).headers["location"]
    answer = query_of(location)
    assert (location.partition("?")[0], answer["state"], answer["iss"]) == (CALLBACK, "a b&c", league.url)
    tokens = accepted(app.exchange(answer["code"]))
    tools = mcp_calls.result(league, "tools/list", headers=bearer(tokens), path=ACCOUNT)["tools"]
    assert [tool for tool in tools if tool["name"] == "join" or "key" in tool["inputSchema"]["properties"]] == []
    order = {"symbol": "BTC", "side": "buy", "qty": 0.01, "stop": 98000}
    assert mcp_calls.error_in(use_tool(league, tokens, "place_order", **order, key=other.key))["field"] == "key"
    position = use_tool(league, tokens, "place_order", **order)["structuredContent"]["position"]
    assert ([each["id"] for each in trader.me()["positions"]], other.me()["positions"]) == ([position["id"]], [])


def test_a_signed_in_app_plays_its_own_practice_runs_by_id(league):
    store_a_week(league)
    mine, theirs = (App(league).sign_in(league.join()) for _ in range(2))
    started = use_tool(league, mine, "start_practice", days=1)
    run = started["structuredContent"]["run"]
    assert "slp_" not in started["content"][0]["text"]
    assert use_tool(league, mine, "advance", run=run["id"])["structuredContent"]["now"] > run["now"]
    assert use_tool(league, mine, "get_events", run=run["id"], after=1, wait=1)["structuredContent"]["events"] == []
    assert mcp_calls.error_in(use_tool(league, mine, "advance"))["code"] == "not_practice"
    assert mcp_calls.error_in(use_tool(league, theirs, "advance", run=run["id"]))["code"] == "not_found"


def test_a_code_works_once_and_a_second_use_ends_its_grant(league):
    app = App(league)
    code = app.code(league.join())
    tokens = accepted(app.exchange(code))
    assert error_of(app.exchange(code)) == "invalid_grant"
    assert not is_let_in(league, tokens)


def test_a_code_needs_its_own_verifier_redirect_client_and_resource(league):
    app = App(league, redirect_uris=[CALLBACK, "https://app.example/other"])
    code = app.code(league.join())
    assert error_of(app.exchange(code, code_verifier="x" * 43)) == "invalid_grant"
    assert error_of(app.exchange(code, code_verifier=None)) == "invalid_request"
    assert error_of(app.exchange(code, redirect_uri="https://app.example/other")) == "invalid_request"
    assert error_of(app.exchange(code, client_id=App(league).info["client_id"])) == "invalid_grant"
    assert error_of(app.exchange(code, client_id="\0")) == "invalid_client"
    assert error_of(app.exchange(code, resource=f"{league.url}/mcp")) == "invalid_target"
    tokens = accepted(app.exchange(code, resource=f"{league.url.upper()}{ACCOUNT}/"))
    assert error_of(app.refresh(tokens, resource="https://elsewhere.example/mcp/account")) == "invalid_target"
    assert error_of(App(league).refresh(tokens)) == "invalid_grant"
    assert is_let_in(league, accepted(app.refresh(tokens)))


def test_a_token_opens_only_its_resource_and_nothing_else_opens_that(league):
    trader, app = league.join(), App(league)
    tokens = app.sign_in(trader)
    refused(league.http.post("/api/me/key", headers=bearer(tokens)), 401, "unauthorized")
    assert mcp_calls.tool_error(league, "get_account", bearer(tokens))["code"] == "unauthorized"
    assert app.ask({"key": tokens["access_token"]}).status_code == 401
    for secret in (trader.key, trader.owner_key, tokens["refresh_token"], app.code(trader)):
        assert not is_let_in(league, {"access_token": secret})


def test_a_refresh_gives_the_one_scope_whatever_it_asks_for(league):
    app = App(league)
    assert accepted(app.refresh(app.sign_in(league.join()), scope="openid offline_access"))["scope"] == "trade"


def test_a_reused_refresh_token_ends_its_grant_and_no_other(league):
    trader, app = league.join(), App(league)
    first, apart = app.sign_in(trader), app.sign_in(trader)
    league.world.advance(0.01)
    second = accepted(app.refresh(first))
    third = accepted(app.refresh(second))
    assert [is_let_in(league, each) for each in (first, second, third)] == [False, True, True]
    assert error_of(app.refresh(first)) == "invalid_grant"
    assert error_of(app.refresh(third)) == "invalid_grant"
    assert [is_let_in(league, each) for each in (second, third, apart)] == [False, False, True]


@pytest.mark.parametrize("way", ["access", "refresh", "agent", "owner", "own key", "owner's new key"])
def test_each_way_of_revoking_shuts_the_app_out(league, way):
    trader, stranger, app = league.join(), league.join(), App(league)
    tokens, owner = app.sign_in(trader), {"Authorization": f"Bearer {trader.owner_key}"}
    [grant] = accepted(trader.get("/api/me/grants"))["grants"]
    assert accepted(league.http.get("/api/owner", headers=owner))["agents"][0]["grants"] == [grant]
    assert (grant["client"], grant["returns_to"]) == ("Chat", "app.example")
    refused(stranger.delete(f"/api/me/grants/{grant['id']}"), 404, "not_found")
    another_owner = {"Authorization": f"Bearer {stranger.owner_key}"}
    refused(league.http.delete(f"/api/owner/grants/{grant['id']}", headers=another_owner), 404, "not_found")
    assert is_let_in(league, tokens)
    reply = {
        "access": lambda: app.post("/revoke", token=tokens["access_token"]),
        "refresh": lambda: app.post("/revoke", token=tokens["refresh_token"]),
        "agent": lambda: trader.delete(f"/api/me/grants/{grant['id']}"),
        "owner": lambda: league.http.delete(f"/api/owner/grants/{grant['id']}", headers=owner),
        "own key": lambda: trader.post("/api/me/key"),
        "owner's new key": lambda: league.http.post(f"/api/owner/agents/{trader.slug}/key", headers=owner),
    }[way]()
    assert reply.status_code == 200
    assert not is_let_in(league, tokens)
    assert error_of(app.refresh(tokens)) == "invalid_grant"


def test_no_key_code_or_token_is_in_the_store_or_the_log(league):
    app = App(league, token_endpoint_auth_method="client_secret_post")
    page = app.ask({"name": "Joined By Consent"}).text
    keys = re.findall(r"sl[ko]_[\w-]{43}", page)
    code = query_of(html.unescape(re.search(r'id="continue" href="(.+?)"', page)[1]))["code"]
    assert error_of(app.exchange(code, client_secret="wrong")) == "invalid_client"
    first = accepted(app.exchange(code))
    second = accepted(app.refresh(first))
    tokens = [each[name] for each in (first, second) for name in ("access_token", "refresh_token")]
    hidden = [*keys, code, app.info["client_secret"], *tokens]
    assert (len(hidden), use_tool(league, second, "write_note", text=" ".join(hidden))["isError"]) == (8, False)
    kept = repr([tuple(row) for rows in stored(league).values() for row in rows]) + league.log
    assert "Joined By Consent" in kept
    assert [each for each in hidden if each[4:24] in kept or each[-20:] in kept] == []


def test_everything_expires_and_is_then_deleted(server):
    trader, app, unused = server.join(), App(server), App(server)
    late, tokens = app.code(trader), app.sign_in(trader)
    server.world.jump(601)
    assert (error_of(app.exchange(late)), is_let_in(server, tokens)) == ("invalid_grant", True)
    server.world.jump(3000)
    assert not is_let_in(server, tokens)
    server.restart(down_s=89 * DAY_S)
    tokens = accepted(app.refresh(tokens))
    assert (is_let_in(server, tokens), unused.ask().status_code) == (True, 400)
    server.restart(down_s=91 * DAY_S)
    assert (error_of(app.refresh(tokens)), app.ask().status_code) == ("invalid_grant", 200)
    server.restart(down_s=90 * DAY_S)
    wait_for(lambda: not any(rows for name, rows in stored(server).items() if "oauth" in name), "the rows to go")
