"""What the release stored opens whole. The servers' clock is set to just after the store was frozen."""

import json
import subprocess
import sys
import time
import tomllib
from decimal import Decimal

import pytest

from tests.release.compatibility import lost_values
from tests.support.callers import admin
from tests.support.exchange import Exchange
from tests.support.ledgers import verify
from tests.support.provider import LoopbackProvider
from tests.support.receiver import Receiver
from tests.support.released import FROZEN, frozen, released_verify, unpack
from tests.support.server import ROOT, Trader, accepted, wait_for
from tests.support.time_travel import SharedClock, TravellingServer

LEAGUE = frozen("league")
ACCOUNT = LEAGUE["account"]


@pytest.fixture
def reopened(request, tmp_path, monkeypatch):
    """A server on the released store or backup, and its exchange."""
    clock = SharedClock(tmp_path, monkeypatch, "2026-03-02T12:03:02Z")
    with Exchange() as exchange:
        env = exchange.env | {"LEAGUE_WEBHOOK_ALLOW_PRIVATE": "true"}
        if request.param == "backup on postgres":
            env["LEAGUE_DATABASE_URL"] = request.getfixturevalue("postgres_url")
        server = TravellingServer(clock, tmp_path, env)
        if request.param == "store":
            unpack("store", server.data_dir)
        else:
            admin(server, "restore", str(FROZEN / "league.backup"))
        with server:
            yield server, exchange


@pytest.mark.parametrize("reopened", ["store", "backup on sqlite", "backup on postgres"], indirect=True)
def test_the_league_is_whole_and_goes_on(reopened):
    server, exchange = reopened
    trader = Trader(server.http, {"key": LEAGUE["key"], "agent": ACCOUNT})
    ledger = f"{server.url}/api/agents/{trader.slug}/ledger"
    with Receiver() as receiver:
        # The stored address is a port that is no longer ours, so it is replaced before anything happens.
        webhook = accepted(trader.get("/api/webhook"))
        assert (webhook["url"], webhook["secret"]) == (LEAGUE["webhook"]["url"], LEAGUE["webhook"]["secret"])
        accepted(trader.put("/api/webhook", url=receiver.url))

        assert server.http.get(ledger).content == (FROZEN / "ledger.jsonl").read_bytes()
        kept = {key: ACCOUNT[key] for key in ("name", "status", "balance", "equity", "positions", "orders", "head")}
        assert list(lost_values(kept, trader.me())) == []
        for path, reply in frozen("replies").items():
            assert list(lost_values(reply, accepted(trader.request("GET", path)), path)) == []
        guest = Trader(server.http, {"key": LEAGUE["guest_key"], "agent": {"slug": "guest", "name": "Guest"}})
        assert [position["symbol"] for position in guest.me()["positions"]] == ["ETHUSDT"]

        receipt = LEAGUE["receipt"]
        again = accepted(trader.post("/api/orders", **receipt["order"]))
        assert list(lost_values(receipt["reply"] | {"replayed": True}, again)) == []
        assert trader.post("/api/orders", **receipt["order"] | {"qty": "0.02"}).status_code in (409, 422)

        # One of the invite's two uses was left.
        server.join("Latecomer", invite=LEAGUE["invite"])
        assert not server.http.post("/api/agents", json={"name": "Too Late", "invite": LEAGUE["invite"]}).is_success

        exchange.quote("bybit", "BTCUSDT", "97900", "97900.1")
        exchange.quote("hyperliquid", "ETH", "3110", "3110.1")
        exchange.quote("bybit", "SOLUSDT", "96.9", "96.91")
        exchange.quote("hyperliquid", "SOL", "103.1", "103.11")
        wait_for(lambda: [each["symbol"][:3] for each in trader.me()["positions"]] == ["SOL"] * 2, "the four fills")
        stopped = {
            trade["symbol"]: (trade["exit_reason"], Decimal(trade["exit_price"])) for trade in trader.trades()[:2]
        }
        assert stopped == {
            "BTCUSDT": ("stop", Decimal(97900) * Decimal("0.9998")),
            "ETH": ("stop", Decimal("3110.1") * Decimal("1.0002")),
        }
        receiver.wait_for_requests(1)
        assert receiver.seqs[0] == ACCOUNT["head"]["seq"] + 1

    checked = verify(ledger, "--head", ACCOUNT["head"]["hash"])
    assert (checked.exit_code, "agrees" in checked.output) == (0, True), checked.output
    checked = released_verify(ledger)
    assert checked.returncode == 0, checked.stdout + checked.stderr


@pytest.mark.parametrize("reopened", ["store"], indirect=True)
def test_house_agents_go_on_with_their_keys_and_spending(reopened, tmp_path):
    server, _ = reopened
    # Each league has a folder, named after its address.
    state = tmp_path / "house" / f"127.0.0.1-{server.port}"
    unpack("house_state", state)
    keys, [spending] = (state / "keys.json").read_text(), state.glob("*/spending.json")
    spent = Decimal(json.loads(spending.read_text())["spent"])
    entry = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]["league-house"]
    ahead_ns = time.time_ns() - int(time.time() * 1e9)
    on_our_clock = f"import pkgutil, time; real = time.time_ns; time.time_ns = lambda: real() + {ahead_ns}"
    with LoopbackProvider() as provider:
        roster = tmp_path / "roster.toml"
        roster.write_text((FROZEN / "house_roster.toml").read_text().replace("PROVIDER", provider.url))
        command = [sys.executable, "-c", f"{on_our_clock}; pkgutil.resolve_name({entry!r})()", "run", "--cycles", "1"]
        command += ["--url", server.url, "--roster", roster, "--state-dir", state.parent]
        result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=90)
    assert result.returncode == 0, result.stderr
    assert (list(state.parent.iterdir()), (state / "keys.json").read_text()) == ([state], keys)
    assert json.loads((state / "last-run.json").read_text())["cycles"] == 2
    assert provider.requests["thinker"], result.stderr
    assert Decimal(json.loads(spending.read_text())["spent"]) > spent > 0
