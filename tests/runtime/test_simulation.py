"""The fault simulation, small. `python -m benchmarks.simulation` is the long run."""

import json
import os
import subprocess
import sys

import pytest

from app.engine.engine import Engine
from app.runtime import funding
from tests.support.server import ROOT
from tests.support.simulation import kinds
from tests.support.simulation.episode import plan, run_episode

pytestmark = pytest.mark.timeout(600)

EVERY_KIND = [fault for faults in kinds.FAULTS.values() for fault in faults]

_REPEAT = """
import json, sys
from tests.runtime.test_simulation import run_every_kind
print(json.dumps(run_every_kind(sys.argv[1]).heads))
"""


def run_every_kind(folder):
    return run_episode(folder, 1, [EVERY_KIND], per_venue=3)


def test_no_kind_of_fault_loses_anything_and_another_process_writes_the_same_ledgers(tmp_path_factory):
    report = run_every_kind(tmp_path_factory.mktemp("here"))
    assert report.findings == []
    assert report.faults.keys() == {fault.__name__ for fault in EVERY_KIND}
    for count in ("acknowledged", "stops filled from bars", "marked unwatched", "funding payments"):
        assert report.counts[count], count

    env = os.environ | {"PYTHONHASHSEED": "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"}
    command = [sys.executable, "-c", _REPEAT, tmp_path_factory.mktemp("there")]
    printed = subprocess.run(command, env=env, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
    assert json.loads(printed) == report.heads


def test_80_held_markets_recover_within_the_venues_limits(tmp_path):
    report = run_episode(
        tmp_path, 1, [[kinds.stay_down_for_minutes, kinds.close_socket_twice, kinds.read_candles_greedily]]
    )
    assert report.findings == []
    assert report.counts["positions"] >= 160
    assert report.counts["stops filled from bars"]
    # Hyperliquid allows 1,200.
    assert report.counts["peak weight at hyperliquid"] > 1000


def test_owed_bars_do_not_queue_behind_those_of_engines_that_have_been_reloaded(server, exchange, world):
    trader = server.join()
    trader.enter()
    exchange.fail_rest("bybit", 503, only="kline")
    exchange.drop("bybit")
    world.advance(20)
    for _ in range(12):
        server.database.fail_commits()
        world.advance(2.5)
    exchange.restore("bybit")
    # The longest pause between tries is 8 s.
    world.advance(20)
    assert [venue["owed"] for venue in server.http.get("/readyz").json()["venues"]] == [0, 0]


def forget_debts_at_a_restart(monkeypatch):
    monkeypatch.setattr(Engine, "restore_debts", lambda *_: None)
    return [kinds.set_account_aside] * 3


def book_no_funding(monkeypatch):
    monkeypatch.setattr(funding, "unfunded", lambda *_: [])
    return [kinds.stay_down_for_hours]


@pytest.mark.parametrize(
    ("plant", "words"), [(forget_debts_at_a_restart, "stop crossed"), (book_no_funding, "no funding")]
)
def test_a_fault_planted_in_the_league_is_found(tmp_path, monkeypatch, plant, words):
    monkeypatch.setattr("tests.support.simulation.episode.LOOKS_FOR_FUNDING", 1)
    findings = run_episode(tmp_path, 1, [plant(monkeypatch)], per_venue=3).findings
    assert any(words in finding for finding in findings), findings


def test_a_long_run_has_every_fault():
    rounds = plan(1, 10_000)
    assert sum(map(len, rounds)) == 10_000
    assert {fault for faults in rounds for fault in faults} == set(EVERY_KIND)
