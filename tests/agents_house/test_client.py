"""The client against a real league, behind a loopback proxy that misbehaves on request."""

import asyncio
import json
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import aclosing
from decimal import Decimal as D
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from agents_house.client import Client
from agents_house.errors import Refused, Unreachable, retry_after_s
from agents_house.runner.rule_agent import RuleAgent
from agents_house.strategies.actions import Action, Portfolio
from agents_house.strategies.execution import carry_out
from app.engine.times import HOUR_MS, floor_ms
from tests.support.exchange import Exchange
from tests.support.inprocess import InProcessServer, World
from tests.support.server import ROOT, wait_for
from tests.support.services import free_port

pytestmark = pytest.mark.anyio
BTC = "bybit:BTCUSDT"


class Flaky(BaseHTTPRequestHandler):
    """Each request takes the next of `server.faults`: "lose" the reply, or a (status, headers, body) to send."""

    def relay(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.times.append(time.monotonic())
        fault = self.server.faults.pop(0) if self.server.faults else None
        if not isinstance(fault, tuple):
            reply = self.server.league.http.request(self.command, self.path, content=body, headers=dict(self.headers))
            if fault == "lose":
                return
            fault = reply.status_code, {}, json.dumps({**reply.json(), "added_next_year": [1]})
        status, headers, text = fault
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(text.encode())}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(text.encode())

    do_GET = do_POST = do_PATCH = do_DELETE = relay

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def league(tmp_path_factory):
    with World() as world, Exchange(heartbeat_s=0.05, world=world, markets=3) as exchange:
        # For the starter agent: ETH's last hour closes below its mean.
        hour_ms = floor_ms(exchange.now_ms(), HOUR_MS)
        exchange.set_candle("bybit", "ETHUSDT", hour_ms - 5 * HOUR_MS - 1, 3200, 3200, 3200, 3200)
        exchange.set_candle("bybit", "ETHUSDT", hour_ms - 4 * HOUR_MS - 1, 3000, 3000, 3000, 3000)
        with InProcessServer(tmp_path_factory.mktemp("league"), exchange) as server:
            yield server


@pytest.fixture
def proxy(league):
    with ThreadingHTTPServer(("127.0.0.1", 0), Flaky) as server:
        server.league, server.faults, server.times = league, [], []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
async def client(league, proxy):
    async with Client(f"http://127.0.0.1:{proxy.server_port}", league.join().key) as client:
        yield client


def error(code, retryable):
    return json.dumps({"error": {"code": code, "message": "No.", "retryable": retryable}})


async def test_a_command_whose_reply_is_lost_is_done_once(client, proxy):
    proxy.faults += ["lose", (502, {}, "<html>Bad gateway</html>")]
    entered = await client.place_order("BTC", "buy", qty=0.01, stop=D(98000))
    proxy.faults += ["lose"]
    closed = await client.close_position(entered.position.id, fraction="0.5")
    assert (entered.replayed, closed.replayed) == (True, True)
    assert [position.qty for position in (await client.account()).positions] == [D("0.005")]
    assert len((await client.orders()).orders) == 2


async def test_a_cancel_a_note_and_a_decision_survive_a_lost_reply(client, proxy):
    waiting = await client.place_order("BTC", "buy", qty="0.01", price=90000, stop=89000)
    for call in (client.cancel_order(waiting.order.id), client.write_note("Hello."), client.log_decision("hold")):
        proxy.faults += ["lose"]
        assert (await call).replayed


async def test_a_join_whose_reply_is_lost_is_not_sent_again(client, proxy):
    proxy.faults += ["lose"]
    with pytest.raises(Unreachable):
        await client.join("Lost Key")
    assert len(proxy.times) == 1


async def test_it_waits_as_long_as_it_is_told_to(client, proxy):
    proxy.faults += [(429, {"Retry-After": 1}, error("rate_limited", True))]
    assert (await client.account()).equity == 2000
    assert proxy.times[1] - proxy.times[0] >= 1


async def test_a_wait_beyond_its_patience_and_an_unknown_code_are_raised_at_once(client, proxy):
    proxy.faults += [(429, {"Retry-After": 3600}, error("rate_limited", True)), (422, {}, error("new_rule", False))]
    for expected in [("rate_limited", 3600), ("new_rule", None)]:
        with pytest.raises(Refused) as raised:
            await client.account()
        assert (raised.value.code, raised.value.retry_after_s) == expected
    assert len(proxy.times) == 2


async def test_what_is_not_a_league_is_unreachable(client, proxy):
    proxy.faults += [(200, {}, "<html>Welcome</html>")]
    with pytest.raises(Unreachable, match="as a league does"):
        await client.markets()
    async with Client(f"http://127.0.0.1:{free_port()}", patience_s=0) as nobody:
        with pytest.raises(Unreachable, match="no answer"):
            await nobody.markets()


@pytest.mark.parametrize(("header", "seconds"), [("7", 7), ("Wed, 21 Oct 2015 07:28:00 GMT", 0), ("soon", None)])
def test_retry_after_is_seconds_or_a_date(header, seconds):
    assert retry_after_s(httpx.Response(429, headers={"Retry-After": header})) == seconds


async def test_events_resume_with_no_gap_and_no_repeat(client, proxy):
    async with aclosing(client.events()) as events:
        seen = [await anext(events)]
        await client.close_position((await client.place_order("BTC", "buy", qty="0.01", stop=98000)).position.id)
        proxy.faults += ["lose", (503, {}, "down")]
        seen += [await anext(events) for _ in range(3)]
    assert [event.seq for event in seen] == [1, 2, 3, 4]
    assert seen[-1].data["trade"]["exit_reason"] == "close"


async def test_actions_are_carried_out_and_one_refusal_stops_no_other(client):
    too_risky = Action("open_long", "bybit:ETHUSDT", size=D(1), stop=D(1000))
    short = Action("open_short", BTC, size=D("0.5"), stop=D(102000), strategy="test", reasoning="x" * 2000)
    refused, done = await carry_out(client, [too_risky, Action("hold"), short], Portfolio.of(await client.account()))
    assert refused.error.code == "position_risk_limit"
    assert (done.reply.position.side, done.reply.position.qty) == ("short", D("0.01"))
    rest = [Action("add", BTC, size=D("0.11"), stop=D(101000)), Action("close", BTC)]
    _, closed = await carry_out(client, rest, Portfolio.of(await client.account()))
    assert (closed.reply.trade.qty, closed.reply.trade.strategy) == (D("0.012"), "test")


class Eager:
    name, interval, lookback = "eager", "1d", 1

    def decide(self, situation):
        return None if situation.held else Action("open_long", size=0.1, stop=float(situation.price) * 0.9)


async def test_a_rule_agent_acts_once_on_a_bar_even_across_a_restart(client):
    agent = RuleAgent(Eager(), client, [BTC])
    (attempt,) = await agent.run_cycle()
    await client.close_position(attempt.reply.position.id)
    assert await agent.run_cycle() == []
    await RuleAgent(Eager(), client, [BTC]).run_cycle()
    assert (await client.account()).positions == []


async def test_the_starter_agent_in_the_manual_joins_and_trades(league, tmp_path):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/house-agents.md").read_text(), re.DOTALL)[1]
    (tmp_path / "starter.py").write_text(code)

    def run():
        command = [sys.executable, "starter.py", league.url, "Starter"]
        with subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)}) as process:
            try:
                return wait_for(lambda: league.http.get("/api/agents/starter").json().get("positions"), "a position")
            finally:
                process.kill()

    (position,) = await asyncio.to_thread(run)
    assert (position["symbol"], position["side"]) == ("ETHUSDT", "short")
    assert D(19) < D(position["risk"]) <= 20
