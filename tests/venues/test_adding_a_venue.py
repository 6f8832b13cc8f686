"""Follows docs/adding-a-venue.md in a copy of the source. Settings are built on import, so that takes a new process."""

import os
import re
import shutil
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from app.rulebooks import RulebookError, load_rulebook
from app.settings import SetupError, read_settings
from tests.support.exchange import Exchange
from tests.support.inprocess import InProcessServer, World
from tests.support.server import ROOT


def run_python(*arguments, cwd=ROOT):
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (cwd, ROOT)))}
    result = subprocess.run([sys.executable, *arguments], cwd=cwd, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_one_folder_and_one_line_add_a_venue(tmp_path):
    shutil.copytree(ROOT / "app", tmp_path / "app")
    for name in ("static", "llms.txt", "scoring.md"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "app/venues/acme").mkdir()
    files = dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", (ROOT / "docs/adding-a-venue.md").read_text(), re.DOTALL))
    assert list(files) == ["app/venues/acme/__init__.py", "app/venues/acme/source.py", "acme.toml"]
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    registry = tmp_path / "app/venues/registry.py"
    registry.write_text(registry.read_text().replace("_FOLDERS = (\n", '_FOLDERS = (\n    "acme",\n'))
    assert run_python(__file__, cwd=tmp_path) == "traded on Acme\n"


def test_the_registry_imports_no_adapter_and_no_heavy_package():
    loaded = set(run_python("-c", "import sys, app.venues.registry; print(*sys.modules)").split())
    assert "app.venues.yahoo" in loaded
    assert not loaded & {"pandas", "numpy", "websockets", "httpx", "pydantic", "app.venues.source"}


def check_settings_and_rulebook():
    assert read_settings().acme_rest == "https://api.acme.example"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LEAGUE_ACME_REST", "ws://127.0.0.1:1")
        with pytest.raises(SetupError, match=r"LEAGUE_ACME_REST: .* https://"):
            read_settings()
    for old, new, cause in [
        ('symbols = ["BTCUSD"], ', "", "venues.acme.symbols is missing"),
        ("BTCUSD", "BTC-EUR", 'as acme writes it, such as "BTCUSD"'),
        ("acme =", "acne =", "Did you mean acme"),
    ]:
        Path("wrong.toml").write_text(Path("acme.toml").read_text().replace(old, new))
        with pytest.raises(RulebookError, match=cause):
            load_rulebook("wrong.toml")


def trade_and_ask_the_doctor(exchange):
    books = {"BTCUSD": ["100000", "100001"]}

    def answer_as_acme(request):
        if request.startswith("/books"):
            return 200, books
        query = dict(parse_qsl(urlsplit(request).query))
        starts_ms = range(int(query["start"]), int(query["end"]) + 1, int(query["span"]))
        return 200, [{"t": at_ms, **dict.fromkeys("ohlc", books["BTCUSD"][0])} for at_ms in starts_ms]

    exchange.answer_with("bybit", answer_as_acme)
    env = {"LEAGUE_ACME_REST": exchange.urls("bybit")[1]}
    with InProcessServer(Path.cwd(), exchange, env, rulebook="acme.toml") as server:
        trader = server.join()
        assert Decimal(trader.enter(stop="98000")["position"]["entry_price"]) == 100001
        books["BTCUSD"] = ["97000", "97001"]
        trade = trader.finished_trade()
        assert (trade["venue"], trade["exit_reason"], Decimal(trade["exit_price"])) == ("acme", "stop", 97000)
        assert "<b>Acme:</b> BTCUSD." in server.http.get("/rules").text
        assert re.search(r"ok +acme REST.*\n *ok +acme quotes", report := server.run("doctor").stdout), report
        exchange.fail_rest("bybit", 404)
        assert re.search(r"(?s)FAULT +acme REST.*LEAGUE_ACME_REST", report := server.run("doctor").stdout), report


if __name__ == "__main__":
    check_settings_and_rulebook()
    with World() as world, Exchange(world=world) as exchange:
        trade_and_ask_the_doctor(exchange)
    print("traded on Acme")
