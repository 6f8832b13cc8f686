"""A real league server in a process of its own, and an agent that talks to it over HTTP.

    with Exchange() as exchange, Server(tmp_path, exchange.env) as server:
        trader = server.join()
        position = trader.enter(stop="98000", qty="0.01")["position"]

Processes are forked from one that has already imported the server, so a start takes a fraction of a second.
"""

import itertools
import multiprocessing
import os
import subprocess
import tempfile
from pathlib import Path

import httpx
from typer.testing import CliRunner

from app.cli.main import league
from tests.support.services import free_port
from tests.support.templates import copy_sqlite_template
from tests.support.waiting import pass_time_in, wait_for

ROOT = Path(__file__).resolve().parents[2]

# Limits that a test is not about must not get in its way.
ROOMY = {
    "LEAGUE_WALK_INS_PER_DAY": "100000",
    "LEAGUE_KEY_RATE": "1000000/minute",
    "LEAGUE_ADDRESS_RATE": "1000000/minute",
    "LEAGUE_EXPORT_RATE": "1000000/minute",
    "LEAGUE_DAILY_WRITES": "100000000",
}

_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["tests.support.preload"])
_NUMBERS = itertools.count(1)


def _run_league(arguments, env, log_path, error_path=None):
    os.environ.update(env)
    # The server starts processes of its own, in the ordinary way.
    multiprocessing.current_process().daemon = False
    for stream, path in ((1, log_path), (2, error_path or log_path)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
    league(arguments, prog_name="league")


class BaseServer:
    """What a server in its own process and one in the test's have in common.

    `env` holds LEAGUE_ settings, on top of ROOMY; None as a value restores a setting's default.
    """

    def __init__(self, folder, env, transport=None):
        self.data_dir = Path(folder) / "data"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = {name: value for name, value in (ROOMY | env).items() if value is not None}
        self.http = httpx.Client(base_url=self.url, timeout=40, trust_env=False, verify=False, transport=transport)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        self.kill()
        self.http.close()

    def start(self, until="trading"):
        """Waits until it is "alive", "ready", or "trading" in every listed market of every venue."""
        if "LEAGUE_DATABASE_URL" not in self.env:
            copy_sqlite_template(self.data_dir / "league.db")
        self.launch()
        wait_for(lambda: self._has_reached(until), f"the server to be {until}")
        return self

    def wait_trading(self):
        wait_for(lambda: self._has_reached("trading"), "every market to be tradable")

    def restart(self):
        self.kill()
        self.start()

    def join(self, name=None, **fields):
        reply = self.http.post("/api/agents", json={"name": name or f"Trader {next(_NUMBERS)}", **fields})
        assert reply.status_code == 201, reply.text
        return Trader(self.http, reply.json())

    def market(self, symbol="BTC", venue="bybit"):
        return self.http.get("/api/markets", params={"symbol": symbol, "venue": venue}).json()["markets"][0]

    def run_here(self, *arguments, input=None):
        """Another `league` command on the same store, in this process."""
        command = [*map(str, arguments), "--data-dir", str(self.data_dir)]
        result = CliRunner().invoke(league, command, input, self.env, catch_exceptions=False)
        return subprocess.CompletedProcess(command, result.exit_code, result.stdout, result.stderr)

    def _has_reached(self, state):
        assert self.is_alive(), f"the server exited:\n{self.log}"
        try:
            reply = self.http.get("/healthz" if state == "alive" else "/readyz")
        except httpx.TransportError:
            return False
        if reply.status_code != 200 or state != "trading":
            return reply.status_code == 200
        return all(0 < venue["tradable"] + venue["closed"] == venue["markets"] for venue in reply.json()["venues"])


class Server(BaseServer):
    def __init__(self, folder, env, *arguments, command="serve"):
        super().__init__(folder, env)
        self.log_path = Path(folder) / f"server-{self.port}.log"
        self.arguments = [command, "--port", str(self.port), "--data-dir", str(self.data_dir), *arguments]
        self.http.event_hooks["request"].append(lambda _: pass_time_in(None))
        self.process = None

    @property
    def log(self):
        return self.log_path.read_text() if self.log_path.exists() else ""

    def is_alive(self):
        return self.process.is_alive()

    def launch(self):
        pass_time_in(None)
        self.process = _PROCESSES.Process(
            target=_run_league, args=(self.arguments, self.env, self.log_path), daemon=True
        )
        self.process.start()

    def stop(self):
        """Asks it to stop, and returns its exit code."""
        self.process.terminate()
        self.process.join(40)
        return self.process.exitcode

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.join(40)

    def run(self, *arguments, timeout=120):
        """Another `league` command on the same store, in a process of its own."""
        command = [*arguments, "--data-dir", str(self.data_dir)]
        with tempfile.TemporaryDirectory() as folder:
            outputs = Path(folder, "stdout"), Path(folder, "stderr")
            process = _PROCESSES.Process(target=_run_league, args=(command, self.env, *outputs), daemon=True)
            process.start()
            process.join(timeout)
            if process.exitcode is None:
                process.kill()
                raise subprocess.TimeoutExpired(command, timeout)
            return subprocess.CompletedProcess(command, process.exitcode, *(path.read_text() for path in outputs))


class Trader:
    """`get`, `post` and the like return the response. The other methods insist on success and return its JSON."""

    def __init__(self, http, joined):
        self.http = http
        self.key = joined["key"]
        self.owner_key = joined.get("owner_key")
        self.slug = joined["agent"]["slug"]
        self.name = joined["agent"]["name"]

    @property
    def headers(self):
        return {"Authorization": f"Bearer {self.key}"}

    def request(self, method, path, **options):
        return self.http.request(method, path, headers=self.headers | options.pop("headers", {}), **options)

    def get(self, path, **params):
        return self.request("GET", path, params=params)

    def post(self, path, **fields):
        return self.request("POST", path, json=fields)

    def put(self, path, **fields):
        return self.request("PUT", path, json=fields)

    def patch(self, path, **fields):
        return self.request("PATCH", path, json=fields)

    def delete(self, path, **params):
        return self.request("DELETE", path, params=params)

    def order(self, **fields):
        """By default, buys 0.01 BTC on Bybit with a stop at 98000."""
        size = {} if fields.keys() & {"qty", "notional", "risk", "equity_pct"} else {"qty": "0.01"}
        return self.post("/api/orders", **{"symbol": "BTC", "side": "buy", "stop": "98000", **size, **fields})

    def enter(self, **fields):
        return accepted(self.order(**fields))

    def close(self, position, **fields):
        return accepted(self.post(f"/api/positions/{position['id']}/close", **fields))

    def me(self):
        return accepted(self.get("/api/me"))

    def trades(self):
        return accepted(self.get("/api/trades"))["trades"]

    def orders(self, **params):
        return accepted(self.get("/api/orders", **params))["orders"]

    def finished_trade(self):
        return wait_for(self.trades, "a finished trade")[0]


def accepted(reply):
    assert reply.is_success, f"{reply.status_code} {reply.text}"
    return reply.json()


def refused(reply, status, code):
    """The error, after checking its status and code."""
    assert (reply.status_code, reply.json().get("error", {}).get("code")) == (status, code), reply.text
    return reply.json()["error"]
