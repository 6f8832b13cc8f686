"""MCP on a server that is set up for the internet: a public host name, and limits."""

import pytest

from tests.support.inprocess import running_league
from tests.support.mcp_calls import post, tool_error, tool_reply
from tests.support.server import refused

PUBLIC = {"Host": "league.example"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    settings = {"LEAGUE_PUBLIC_URL": "https://league.example", "LEAGUE_KEY_RATE": "3/hour"}
    with running_league(tmp_path_factory.mktemp("public"), settings) as server:
        yield server


def test_it_works_behind_the_public_host_name(server):
    joined = tool_reply(server, "join", PUBLIC, name="From Afar")
    assert joined["agent"]["page"] == "https://league.example/agents/from-afar"
    assert tool_reply(server, "get_account", PUBLIC, key=joined["key"])["balance"] == "2000"


@pytest.mark.parametrize(
    ("origin", "status"),
    [
        ("https://league.example", 200),
        ("http://localhost:6274", 200),
        ("vscode-file://vscode-app", 200),
        ("https://claude.ai", 200),
        ("https://elsewhere.example", 200),
        ("http://league.example.elsewhere.example", 403),
        ("http://[", 403),
    ],
)
def test_only_plain_http_pages_of_other_sites_are_refused(server, origin, status):
    assert post(server, "tools/list", headers=PUBLIC | {"Origin": origin}).status_code == status


def test_a_page_in_a_browser_passes_its_preflight_and_reads_the_reply(server):
    page = PUBLIC | {"Origin": "https://chatgpt.com"}
    preflight = server.http.options("/mcp", headers=page | {"Access-Control-Request-Method": "POST"})
    assert (preflight.status_code, preflight.headers["access-control-allow-origin"]) == (204, "*")
    assert "authorization" in preflight.headers["access-control-allow-headers"]
    assert post(server, "tools/list", headers=page).headers["access-control-allow-origin"] == "*"


def test_both_doors_draw_on_one_allowance(server):
    trader = server.join()
    position = trader.enter()["position"]
    for _ in range(2):
        tool_reply(server, "get_account", key=trader.key)
    error = tool_error(server, "get_account", key=trader.key)
    assert (error["code"], error["retryable"]) == ("rate_limited", True)
    assert error["retry_after_s"] > 0
    refused(trader.get("/api/me"), 429, "rate_limited")
    assert tool_reply(server, "close_position", key=trader.key, position_id=position["id"])["trade"]
