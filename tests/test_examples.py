"""The example agents and the README's program, against the demo: a practice run with its review, and then live."""

import json
import os
import re
import subprocess
import sys

import pytest

from tests.support.demo import copied_demo
from tests.support.programs import missing, require_program
from tests.support.provider import LoopbackProvider, answer
from tests.support.server import ROOT, accepted, wait_for

EXAMPLES = ROOT / "examples"
REVIEW = re.compile(r"^[1-9]\d* trades, average R -?\d", re.MULTILINE)


@pytest.fixture(scope="module")
def demo(first_demo, tmp_path_factory):
    """One for all of these tests."""
    with copied_demo(first_demo, tmp_path_factory.mktemp("examples")) as server:
        yield server


def check_both_ways(demo, command, **variables):
    trader = demo.join()
    env = os.environ | {"LEAGUE_URL": demo.url, "LEAGUE_KEY": trader.key} | variables
    practice = subprocess.run([*command, "practice", "1"], env=env, capture_output=True, text=True, timeout=150)
    assert (practice.returncode, bool(REVIEW.search(practice.stdout))) == (0, True), practice.stdout + practice.stderr
    assert trader.orders() == []
    with subprocess.Popen([*command, "live"], env=env) as live:
        try:
            wait_for(lambda: live.poll() is not None or trader.me()["positions"], "a live position", timeout_s=120)
            assert live.poll() is None
        finally:
            live.kill()
    return trader


def test_the_python_agent(demo):
    check_both_ways(demo, [sys.executable, EXAMPLES / "python/agent.py"])


def test_the_typescript_agent_compiles_against_generated_types_and_runs(demo, node):
    folder = EXAMPLES / "typescript"
    if not (folder / "node_modules" / "typescript").is_dir():
        missing("the TypeScript example's packages are not installed (scripts/test installs them where there is npm)")
    command, env = [require_program("npm", "npm"), "run", "build"], os.environ | {"LEAGUE_URL": demo.url}
    built = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert built.returncode == 0, built.stdout + built.stderr
    check_both_ways(demo, [node, folder / "build/agent.js"])


def reply(**message):
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": "stop"}
    return answer(200, {"id": "1", "choices": [choice]}, Content_Type="application/json")


def buying(symbol):
    order = json.dumps({"symbol": symbol, "side": "buy", "risk_pct": 1, "stop_pct": 2})
    return reply(tool_calls=[{"id": "1", "type": "function", "function": {"name": "place_order", "arguments": order}}])


def test_the_model_agent(demo):
    with LoopbackProvider() as provider:
        provider.script["scripted"] = [
            buying("ASSET1"),
            *[reply(content="Done.")] * 24,
            buying("BTC"),
            reply(content="Done."),
        ]
        variables = {"MODEL": "scripted", "OPENAI_BASE_URL": f"{provider.url}/v1", "OPENAI_API_KEY": "none"}
        trader = check_both_ways(demo, [sys.executable, EXAMPLES / "model/agent.py"], **variables)
    sent = [request["body"] for request in provider.requests["scripted"]]
    assert len(sent[0]["tools"]) == 7
    assert trader.key not in json.dumps(sent)


def test_a_new_authors_program_is_under_thirty_lines(demo, tmp_path):
    [program] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert len(program.splitlines()) < 30
    command = [
        sys.executable,
        "-u",
        "-c",
        program.replace("http://127.0.0.1:8000", demo.url).replace("days=7", "days=1"),
    ]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as author:
        try:
            assert "slo_" in author.stdout.readline()
            assert REVIEW.match(author.stdout.readline())
            wait_for(lambda: accepted(demo.http.get("/api/agents/my-python-agent"))["positions"], "a live position")
        finally:
            author.kill()
