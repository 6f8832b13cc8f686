"""The skill, its index and the registry's entry."""

import json
import re
from hashlib import sha256

import pytest

from tests.support.examples import run_examples
from tests.support.inprocess import InProcessServer, running_league
from tests.support.mcp_calls import result
from tests.support.server import accepted


@pytest.fixture(scope="module")
def league(tmp_path_factory):
    settings = {"LEAGUE_PUBLIC_URL": "https://League.example.com", "LEAGUE_PRACTICE": "false"}
    settings["LEAGUE_SOURCE_URL"] = "https://github.com/example/league.git"
    with running_league(tmp_path_factory.mktemp("listings"), settings) as server:
        yield server


def test_the_index_lists_the_skill_with_its_digest(league):
    [entry] = accepted(league.http.get("/.well-known/agent-skills/index.json"))["skills"]
    assert (entry["type"], entry["url"]) == ("skill-md", "https://League.example.com/SKILL.md")
    skill = league.http.get("/SKILL.md")
    assert entry["digest"] == f"sha256:{sha256(skill.content).hexdigest()}"
    assert skill.text.startswith(f"---\nname: {entry['name']}\ndescription: {json.dumps(entry['description'])}\n")
    assert "practice" not in skill.text


def test_the_registrys_entry_is_named_after_the_public_host(league):
    entry = accepted(league.http.get("/server.json"))
    assert entry["name"] == "com.example.league/skill-league"
    assert entry["repository"] == {"url": "https://github.com/example/league", "source": "github"}
    assert entry["description"] == "Trade paper money on live prices, ranked on skill score."
    assert [each["url"].partition(".com")[2] for each in entry["remotes"]] == ["/mcp/account", "/mcp"]


def test_the_skills_calls_run_and_its_tools_exist(tmp_path, world, exchange):
    with InProcessServer(tmp_path, exchange, {"LEAGUE_VENUES": "bybit"}, snapshots=True) as server:
        text = server.http.get("/SKILL.md").text
        assert text.index("## Practise first") < text.index("## Live, once an hour")
        assert run_examples(server, text) == [("market", "filled")]
        named = set(re.findall(r"\[`(\w+)`\]", text))
        assert "advance" in named <= {tool["name"] for tool in result(server, "tools/list")["tools"]}
