"""Installed from a wheel, away from the checkout, the league works the same."""

import os
import subprocess
import sys
import zipfile

import httpx

from tests.support.server import ROOT, Trader, accepted, wait_for
from tests.support.services import free_port


def test_the_wheel_serves_every_kind_of_file_and_trades(tmp_path, exchange):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", str(tmp_path)]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    installed = tmp_path / "installed"
    with zipfile.ZipFile(next(tmp_path.glob("skill_league-*.whl"))) as wheel:
        wheel.extractall(installed)
    assert {path.name.partition("-")[0] for path in installed.iterdir()} == {"app", "agents_house", "skill_league"}
    assert (installed / "skill_league" / "py.typed").exists()

    def run(*arguments):
        # The working directory comes first on the path, so the checkout is not what gets imported.
        env = os.environ | exchange.env
        return subprocess.Popen([sys.executable, *arguments], cwd=installed, env=env, stdout=subprocess.PIPE, text=True)

    roster = "import app.cli.house as h; print(h.__file__); h.house(['roster'])"
    printed, _ = run("-c", roster).communicate()
    assert printed.startswith(str(installed))
    assert "[[agent]]" in printed

    port = free_port()
    with (
        run("-m", "app.cli", "serve", "--port", str(port), "--data-dir", str(tmp_path / "data")) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", transport=httpx.HTTPTransport(retries=8), timeout=60) as http,
    ):
        try:
            wait_for(lambda: [m for m in accepted(http.get("/api/markets?venue=bybit"))["markets"] if not m["stale"]])
            trader = Trader(http, accepted(http.post("/api/agents", json={"name": "From a wheel"})))
            assert wait_for(lambda: trader.order(why="It works.").is_success)
            for path in ("/", f"/agents/{trader.slug}", "/static/site.css", "/llms.txt", "/SKILL.md", "/scoring.md"):
                assert http.get(path).status_code == 200, path
        finally:
            server.kill()
