"""Makes the fixtures of a release by running that release against its own loopback exchange. Prices are simulated.

    cd CHECKOUT_OF_THE_RELEASE && .venv/bin/python PATH/TO/freeze.py NEW_FOLDER

Every `app` and `tests` import below is the release's. Fixtures that exist are never made again.
"""

import ast
import inspect
import json
import os
import pkgutil
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from typer.testing import CliRunner

RELEASE, SUPPORT = Path.cwd(), Path(__file__).resolve().parents[1] / "support"
sys.path.insert(0, str(RELEASE))

from app.cli.main import league  # noqa: E402
from tests.support import mcp_calls  # noqa: E402
from tests.support.callers import admin  # noqa: E402
from tests.support.exchange import Exchange  # noqa: E402
from tests.support.provider import LoopbackProvider  # noqa: E402
from tests.support.receiver import Receiver  # noqa: E402
from tests.support.server import accepted, wait_for  # noqa: E402
from tests.support.time_travel import SharedClock, TravellingServer  # noqa: E402

NOON_MS = 1_772_452_800_000
MODULES = [
    *(f"agents_house.{name}" for name in ("client", "errors", "actions", "rule_agent", "strategy")),
    *("app.engine.rulebook", "app.engine.times", "app.market.simulated", "app.market.history", "app.market.recording"),
    *(
        f"app.{package}.{module.name}"
        for package in ("contract", "signals")
        for module in pkgutil.iter_modules([str(RELEASE / "app" / package)])
    ),
]
CLIENT_AND_VERIFIER = "agents_house.client, app.cli.verify, app.rulebooks, app.verify.report"
ROSTER = """\
[[agent]]
name = "Momentum"
kind = "rule"
strategy = "momentum"

[[agent]]
name = "Thinker"
kind = "model"
base_url = "PROVIDER/v1"
model = "thinker"
input_price = 3
output_price = 15
daily_cap = 5
markets = ["bybit:BTCUSDT"]
"""
OWN_RULEBOOK = """\
extends = "season"
name = "spring-cup"
capital = 25000

[limits]
position_risk = 0.05
idle_days = false

[venues]
hyperliquid = false
yahoo = { symbols = ["AAPL", "MSFT", "BRK-B"] }
"""
LATER_EDITIONS = {
    "open-2.toml": "version = 2\ncapital = 5000\nvenues.bybit = { taker_fee = 0.0001, slippage = 0 }\n",
    "open-3.toml": "version = 3\ncapital = 3000\nvenues.bybit = { taker_fee = 0.002, slippage = 0.001 }\n",
}


def main(out):
    out.mkdir(parents=True)
    surface = runpy.run_path(str(SUPPORT / "surface.py"))
    save(out / "settings.json", surface["settings"]())
    save(out / "commands.json", surface["commands"](RELEASE))
    save(out / "imports.json", {module: public_names(module, surface["signature"]) for module in MODULES})
    replay = runpy.run_path(str(SUPPORT / "seeded_replay.py"))
    digests = {
        run: {agent: sha256(text.encode()).hexdigest() for agent, text in replay["replayed_ledgers"](run).items()}
        for run in replay["RUNS"]
    }
    save(out / "replay.json", digests)
    freeze_code(out)
    freeze_files(out, surface["rulebook_figures"])
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        freeze_league(Path(folder), patch, out)
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        freeze_rule_changes(Path(folder), patch, out)


def save(path, value):
    """A line for each top-level key: small, and still searchable."""
    lines = (f"{json.dumps(key)}:{json.dumps(each, separators=(',', ':'))}" for key, each in value.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def pack(path, root, files):
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=9) as archive:
        for file in sorted(files):
            archive.write(file, file.relative_to(root))


def public_names(name, signature):
    """What the module itself defines, with each class's members."""
    module, found = import_module(name), {}
    for node in ast.parse(inspect.getsource(module)).body:
        for defined in _defined_by(node):
            found[defined] = signature(value := getattr(module, defined))
            for member in node.body if isinstance(node, ast.ClassDef) else ():
                # Fields are in the class's signature.
                for each in () if isinstance(member, ast.AnnAssign) else _defined_by(member):
                    if hasattr(value, each):
                        found[f"{defined}.{each}"] = signature(getattr(value, each))
    return found


def _defined_by(node):
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        names = [node.name]
    else:
        targets = getattr(node, "targets", None) or ([node.target] if isinstance(node, ast.AnnAssign) else [])
        names = [each.id for target in targets for each in ast.walk(target) if isinstance(each, ast.Name)]
    return [name for name in names if not name.startswith("_")]


def freeze_code(out):
    listing = f"import sys, {CLIENT_AND_VERIFIER}\nfor m in list(sys.modules.values()): print(vars(m).get('__file__'))"
    loaded = map(Path, subprocess.check_output([sys.executable, "-c", listing], text=True).splitlines())
    own = [file for file in loaded if any(file.is_relative_to(RELEASE / top) for top in ("app", "agents_house"))]
    pack(out / "code.zip", RELEASE, [*own, *RELEASE.glob("app/rulebooks/*.toml")])


def freeze_files(out, rulebook_figures):
    for folder, pattern in (("rulebooks", "app/rulebooks/*.toml"), ("rosters", "agents_house/roster.*.toml")):
        (out / folder).mkdir()
        for file in RELEASE.glob(pattern):
            shutil.copy(file, out / folder)
    (out / "house_roster.toml").write_text(ROSTER)
    (out / "rulebooks" / "spring-cup.toml").write_text(OWN_RULEBOOK)
    figures = {file.stem: rulebook_figures(file) for file in out.glob("rulebooks/*.toml")}
    save(out / "rulebooks.json", figures)


def freeze_league(folder, patch, out):
    clock = SharedClock(folder, patch, "2026-03-02T11:57:02Z")
    with Exchange() as exchange, Receiver() as receiver:
        env = exchange.env | {"LEAGUE_WEBHOOK_ALLOW_PRIVATE": "true"}
        with TravellingServer(clock, folder, env) as server:
            save(out / "openapi.json", accepted(server.http.get("/openapi.json")))
            save(
                out / "mcp_tools.json", {each["name"]: each for each in mcp_calls.result(server, "tools/list")["tools"]}
            )
            invite, house_invite = (admin(server, "invite", "--uses", "2", *more) for more in ((), ("--house",)))
            trader, guest = server.join("Veteran"), server.join("Guest", invite=invite)
            webhook = accepted(trader.put("/api/webhook", url=receiver.url))
            run_house(server, folder, house_invite, out)
            assert [*folder.glob("house/*/*/spending.json")]
            guest.enter(symbol="ETH", stop="2900")
            finish_trades(trader, exchange, clock)
            receipt = leave_things_open(trader)
            score(server)
            wait_for(lambda: trader.me()["head"]["seq"] in receiver.seqs, "every event to be delivered")
            agent = f"/api/agents/{trader.slug}"
            wait_for(lambda: accepted(trader.get(f"{agent}/scores"))["scores"], "a score")
            paths = ["/api/trades", "/api/orders?limit=100", "/api/journal", "/api/events?after=0", f"{agent}/scores"]
            paths += ["/api/rules", f"{agent}/journal", f"/api/export/decisions?agent={trader.slug}&format=json"]
            save(out / "replies.json", {path: accepted(trader.request("GET", path)) for path in paths})
            (out / "ledger.jsonl").write_bytes(trader.get(f"{agent}/ledger").content)
            (out / "scores.json").write_bytes(trader.get(f"{agent}/scores").content)
            facts = {"key": trader.key, "guest_key": guest.key, "invite": invite, "webhook": webhook}
            save(out / "league.json", facts | {"account": trader.me(), "receipt": receipt})
            assert server.stop() == 0
            admin(server, "backup", str(out / "league.backup"))
            pack(out / "store.zip", server.data_dir, server.data_dir.iterdir())


def score(server):
    """In this process, whose clock is the server's."""
    nightly = CliRunner().invoke(league, ["nightly", "--data-dir", str(server.data_dir)])
    assert nightly.exit_code == 0, nightly.output


def freeze_rule_changes(folder, patch, out):
    """A league whose costs fell and then rose under open positions."""
    clock = SharedClock(folder, patch, "2026-03-02T12:10:00Z")
    for name, text in LATER_EDITIONS.items():
        (folder / name).write_text(f'extends = "open"\nname = "open"\n{text}')
    with Exchange() as exchange, TravellingServer(clock, folder, exchange.env, "--rulebook", "open") as server:

        def change_to(name):
            assert server.stop() == 0
            server.arguments[-1] = str(folder / name)
            server.start()

        trader = server.join("First")
        for _ in range(15):
            trader.close(trader.enter(symbol="SOL", qty="1", stop="95")["position"])
        held = trader.enter(max_risk="44")["position"]
        trader.enter(symbol="ETH", qty="0.1", stop="2900")
        change_to("open-2.toml")
        server.join("Second")
        # Each of these fits the trade's risk only at the lower costs.
        accepted(trader.post(f"/api/positions/{held['id']}/add", qty="0.011"))
        accepted(trader.patch(f"/api/positions/{held['id']}", stop="97960"))
        change_to("open-3.toml")
        server.join("Third")
        trader.close(held)
        score(server)
        for name, route in (("ledger.jsonl", "ledger"), ("scores.json", "scores")):
            (folder / name).write_bytes(trader.get(f"/api/agents/first/{route}").content)
        assert server.stop() == 0
    files = [*server.data_dir.iterdir(), *(folder / name for name in (*LATER_EDITIONS, "ledger.jsonl", "scores.json"))]
    pack(out / "rule_changes.zip", folder, files)


def finish_trades(trader, exchange, clock):
    """Enough for a skill score, and two that pay funding at noon."""
    for number in range(14):
        position = trader.enter(symbol="SOL", qty="1", stop="95", why=f"Trade {number}.", strategy="dip")["position"]
        exchange.quote("bybit", "SOLUSDT", 100 + (number * 7 % 5 - 1), f"{100 + (number * 7 % 5 - 1)}.01")
        trader.close(position)
        exchange.quote("bybit", "SOLUSDT", "100", "100.01")
    held = [trader.enter(venue=venue)["position"] for venue in ("bybit", "hyperliquid")]
    exchange.announce_funding("bybit", "BTCUSDT", NOON_MS)
    for venue, symbol in (("bybit", "BTCUSDT"), ("hyperliquid", "BTC")):
        exchange.settle_funding(venue, symbol, NOON_MS, "0.0001")
    trader.me()
    clock.move_to("2026-03-02T12:00:20Z")
    wait_for(lambda: all(each["funding"] != "0" for each in trader.me()["positions"]), "funding", timeout_s=90)
    for position in held:
        trader.close(position, fraction="0.5")
        trader.close(position, why="Funding is paid.")


def leave_things_open(trader):
    """Returns an order that has a receipt, and its reply."""
    decision = accepted(trader.post("/api/decisions", action="buy", reasoning="The trend is up.", cost="0.01"))
    order = {"symbol": "BTC", "side": "buy", "qty": "0.01", "stop": "98000", "target": "104000", "max_risk": "40"}
    order |= {"client_order_id": "first-light", "why": "Breaking out.", "decision_id": decision["decision"]["id"]}
    reply = accepted(trader.post("/api/orders", **order))
    trader.enter(venue="hyperliquid", symbol="ETH", side="sell", qty="0.1", stop="3100")
    trader.enter(symbol="SOL", type="limit", price="97", qty="1", stop="90")
    trader.enter(venue="hyperliquid", symbol="SOL", type="breakout", price="103", qty="1", stop="99")
    accepted(trader.post("/api/journal", text="Patience pays."))
    accepted(trader.post("/api/journal", text="Only for me.", private=True))
    return {"order": order, "reply": reply}


def run_house(server, folder, invite, out):
    options = ["--url", server.url, "--roster", folder / "roster.toml", "--state-dir", folder / "house"]
    ahead_ns = time.time_ns() - int(time.time() * 1e9)
    program = f"import time; real = time.time_ns; time.time_ns = lambda: real() + {ahead_ns}"
    command = [
        sys.executable,
        "-c",
        f"{program}; from app.cli.house import house; house()",
        "run",
        *options,
        "--invite",
        invite,
        "--cycles",
        "1",
    ]
    with LoopbackProvider() as provider:
        (folder / "roster.toml").write_text(ROSTER.replace("PROVIDER", provider.url))
        subprocess.run(command, check=True, timeout=90)
    [state] = (folder / "house").iterdir()
    pack(out / "house_state.zip", state, [file for file in state.rglob("*") if file.is_file()])


if __name__ == "__main__":
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
    main(Path(sys.argv[1]).resolve())
