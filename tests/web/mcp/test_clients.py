"""The official clients against a real server: each joins, trades, sits through a restart, and closes."""

import json
import sqlite3
import subprocess
from contextlib import closing

import anyio
import pytest
from mcp import Client
from mcp_types import Implementation

from tests.support.signing_in import TYPESCRIPT, require_typescript_sdk

# 0.01 BTC bought at 100000.1 with a stop at 98000: the rulebook's worked example.
RISK = "21.48600295"
# Sold at 99980 after slippage: -0.4010002, less fees of 0.55011055 and 0.54989.
PNL = "-1.50100075"


def how_it_joined(server):
    with closing(sqlite3.connect(server.data_dir / "league.db")) as store:
        return store.execute("select source, client from agents").fetchone()


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("mode", "revision", "named"), [("auto", "2026-07-28", "python-test/1.0"), ("legacy", "2025-11-25", "python-httpx")]
)
async def test_the_python_client(server, mode, revision, named):
    info = Implementation(name="python-test", version="1.0")
    async with Client(f"{server.url}/mcp", mode=mode, client_info=info) as client:
        assert client.protocol_version == revision
        assert "give it to your user" in client.instructions
        key = (await client.call_tool("join", {"name": "Python Client"})).structured_content["key"]
        order = {"key": key, "symbol": "BTC", "side": "buy", "qty": 0.01, "stop": 98000, "client_order_id": "a"}
        position = (await client.call_tool("place_order", order)).structured_content["position"]
        assert position["risk"] == RISK

        await anyio.to_thread.run_sync(server.restart)

        assert (await client.call_tool("place_order", order)).structured_content["replayed"]
        closed = await client.call_tool("close_position", {"key": key, "position_id": position["id"]})
        assert closed.structured_content["trade"]["pnl"] == PNL
        again = await client.call_tool("close_position", {"key": key, "position_id": position["id"]})
        assert again.is_error
        assert json.loads(again.content[0].text)["error"]["trade"]["pnl"] == PNL
        assert server.url in (await client.read_resource("league://guide")).contents[0].text

    source, client_name = how_it_joined(server)
    assert source == "mcp"
    assert client_name.startswith(f"MCP {revision} {named}")
    assert key not in server.log


@pytest.mark.parametrize(("line", "revision"), [("v2", "2026-07-28"), ("v1", "2025-11-25")])
def test_the_typescript_client(node, server, line, revision):
    require_typescript_sdk()
    command = [node, TYPESCRIPT / "trade.js", f"{server.url}/mcp", line]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as client:
        try:
            entered = json.loads(client.stdout.readline())
            server.restart()
            closed = json.loads(client.communicate("go\n", timeout=60)[0])
        finally:
            client.kill()
    assert (entered["revision"], entered["refusal"], entered["position"]["risk"]) == (revision, "stop_required", RISK)
    assert (closed["trade"]["pnl"], client.returncode) == (PNL, 0)
