"""`league verify --prices`, and the league's own nightly check."""

from decimal import Decimal as D

import pytest
from msgspec.structs import astuple

from agents_house.backtest.playback import Playback
from agents_house.strategies.actions import Action
from app.engine.commands import Open
from app.engine.engine import Engine
from app.engine.prices import Bar, Settlement
from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS, floor_ms
from app.market.recording import read_recording, write_market
from app.rulebooks import load_rulebook
from app.store.ledger import GENESIS, published_line, seal
from app.store.queries.operator.venue_check import read_venue_check
from tests.support.exchange import Exchange
from tests.support.inprocess import InProcessServer, World
from tests.support.ledgers import verify

START_MS = 20_000 * DAY_MS
COIN = "bybit:COINUSDT"


class Planner:
    """Enters every hour that it can, long and short in turn, with each kind of plan in turn."""

    name, interval, lookback = "planner", "1h", 1

    def __init__(self, plans):
        self.plans, self.entries = plans, 0

    def decide(self, situation):
        if situation.held is not None:
            return []
        kind, sign = [("open_long", 1), ("open_short", -1)][self.entries % 2]
        plan = self.plans[self.entries // 2 % len(self.plans)]
        self.entries += 1
        stop = situation.price * (1 - sign * D("0.02"))
        return [Action(kind, situation.market, size=D("0.1"), stop=stop, **plan)]


def ledger_on(folder, plans=({},)):
    history, engine = read_recording(folder), Engine(load_rulebook(), "recorded")
    engine.submit(0, 1, Open(), history.start_ms)
    playback = Playback(
        engine, history, {1: Planner(plans)}, lambda a, command, _, at: engine.submit(0, a, command, at)
    )
    list(playback.play(history.start_ms))
    lines, digest = [], GENESIS.hash
    for entry in engine.drain().entries:
        text, digest = seal(entry, digest)
        lines.append(published_line(text, digest))
    return "".join(lines)


def recording(folder, changes=None, rates=((120, "0.0001"),), minutes=240, days=0):
    """Flat at 100 for four hours, but for `changes`: a low and a high by minute. Minute 200 reaches 97."""
    ranges = {200: ("97", "100"), **(changes or {})}
    bars, start_ms = [], START_MS + days * DAY_MS
    for minute in range(minutes):
        low, high = map(D, ranges.get(minute, ("99.99", "100.01")))
        at_ms, usual = start_ms + minute * MINUTE_MS, min(max(D(100), low), high)
        bars.append(Bar(COIN, at_ms, at_ms + MINUTE_MS - 1, usual, high, low, usual, D(1)))
    settled = [Settlement(COIN, start_ms + minute * MINUTE_MS, D(rate), D(100), "open") for minute, rate in rates]
    write_market(folder, "COINUSDT", bars, settled)
    return folder


def against(tmp_path, ledger, folder):
    (tmp_path / "ledger.jsonl").write_text(ledger)
    result = verify(tmp_path / "ledger.jsonl", "--prices", folder)
    return result.exit_code, " ".join(result.output.split())


@pytest.fixture(scope="module")
def long_trade(tmp_path_factory):
    """Bought at 01:00 with its stop at 98, paid funding at 02:00, and stopped at 03:20."""
    return ledger_on(recording(tmp_path_factory.mktemp("told")))


@pytest.mark.parametrize(
    ("truth", "status", "words"),
    [
        ({}, 0, "compared: fills: 2; minutes: 140; settlements: 1"),
        ({"changes": {60: ("100.04", "101")}}, 0, "agree with those prices"),
        ({"changes": {60: ("100.06", "101")}}, 1, "has a fill at 100, outside its minute's range of 100.06 to 101"),
        ({"changes": {200: ("99", "100")}}, 1, "has a fill at 98, outside"),
        ({"changes": {90: ("97.96", "100")}}, 0, "agree with those prices"),
        ({"changes": {90: ("97.9", "100")}}, 1, "98, was passed by more than 0.05% at 2024-10-04 01:30 UTC"),
        ({"changes": {30: ("90", "100"), 220: ("90", "100")}}, 0, "agree with those prices"),
        (
            {"rates": [(120, "0.0001"), (180, "-0.0002")]},
            1,
            "of 2024-10-04 03:00 UTC, at a rate of -0.00020000, was never",
        ),
        ({"rates": [(30, "0.01"), (120, "0.0001"), (230, "0.01")]}, 0, "settlements: 1"),
        ({"rates": [(120, "0.0003")]}, 1, "at a rate of 0.00010000, and the venue's was 0.00030000"),
        (
            {"minutes": 100, "rates": []},
            0,
            "no bars for 1 of the fills, no bars for 100 of the minutes held, no rate for 1",
        ),
        ({"days": -500}, 0, "the recording is moved by 500 days"),
        ({"days": -500, "changes": {90: ("97.9", "100")}}, 1, "98, was passed by more than 0.05% at 2024-10-04 01:30"),
        ({"minutes": 30, "rates": []}, 2, "nothing could be compared"),
    ],
)
def test_a_ledger_is_held_to_the_true_prices(tmp_path, long_trade, truth, status, words):
    code, output = against(tmp_path, long_trade, recording(tmp_path / "true", **truth))
    assert (code, words in output) == (status, True), output


def test_a_trail_that_was_left_behind_is_caught(tmp_path):
    ledger = ledger_on(recording(tmp_path / "told"), [{"trail_pct": D(2)}])
    code, output = against(tmp_path, ledger, recording(tmp_path / "true", {90: ("100", "105")}))
    assert (code, "102.9, was passed by more than 0.05% at 2024-10-04 01:31 UTC" in output) == (1, True), output


def test_a_stop_passed_after_a_saved_ledger_ends_is_only_a_warning(tmp_path):
    ledger = ledger_on(recording(tmp_path / "told", minutes=150))
    code, output = against(tmp_path, ledger, recording(tmp_path / "true"))
    assert (code, "That is after this ledger ends" in output) == (0, True), output


def test_an_honest_ledger_on_recorded_prices_passes(tmp_path, shared):
    (tmp_path / "eth").mkdir()
    for file in (shared / "market/binance_perp_2025-05").glob("ETH*"):
        (tmp_path / "eth" / file.name).symlink_to(file)
    plans = [{}, {"trail_pct": D("0.3")}, {"max_hold": D(7200)}]
    code, output = against(tmp_path, ledger_on(tmp_path / "eth", plans), tmp_path / "eth")
    assert (code, "Unchecked" in output, "settlements: 0" in output) == (0, False, False), output


def test_the_venue_contradicts_a_live_league_and_its_operator_is_told(tmp_path, monkeypatch):
    with (
        World(timer_ms=1000) as world,
        Exchange(heartbeat_s=3, markets=1, world=world) as exchange,
        InProcessServer(tmp_path, exchange, {"LEAGUE_HISTORY_DAYS": "1", "LEAGUE_VENUES": "bybit"}) as server,
    ):
        finished, holding = server.join(), server.join()
        position = finished.enter()["position"]
        holding.enter()
        world.advance(180)
        finished.close(position)
        (tmp_path / "ledger.jsonl").write_text(server.http.get(f"/api/agents/{finished.slug}/ledger").text)
        for name, value in exchange.env.items():
            monkeypatch.setenv(name, value)
        assert verify(tmp_path / "ledger.jsonl", "--prices", "venue").exit_code == 0

        # The venue's candle has a fall that its socket never showed.
        exchange.set_candle(
            "bybit", "BTCUSDT", floor_ms(world.now_ms(), MINUTE_MS) - MINUTE_MS, "100000", "100000", "97000", "100000"
        )
        result = verify(tmp_path / "ledger.jsonl", "--prices", "venue")
        assert (result.exit_code, "98000, was passed by more than 0.20%" in result.output) == (1, True), result.output

        world.advance(180)
        world.jump_to(floor_ms(world.now_ms(), DAY_MS) + DAY_MS + HOUR_MS)
        world.advance(150)
        reply = server.http.get("/statusz")
        assert (reply.status_code, "2 trades up to 2026-03-05 00:00 UTC: 2 disagreements" in reply.text) == (503, True)
        assert f"the stop of {position['id']} in bybit:BTCUSDT" in server.log


def test_after_downtime_the_check_waits_for_the_missed_bars(tmp_path):
    with (
        World(timer_ms=1000) as world,
        Exchange(heartbeat_s=3, markets=1, world=world) as exchange,
        InProcessServer(tmp_path, exchange, {"LEAGUE_HISTORY_DAYS": "2", "LEAGUE_VENUES": "bybit"}) as server,
    ):
        trader = server.join()
        trader.enter(stop="98000")
        server.kill()
        midnight_ms = floor_ms(world.now_ms(), DAY_MS) + DAY_MS
        for at_ms, price in ((midnight_ms - HOUR_MS, "97000"), (midnight_ms - HOUR_MS + MINUTE_MS, "100000")):
            world.jump_to(at_ms)
            exchange.quote("bybit", "BTCUSDT", price, f"{price}.1")
        world.jump_to(midnight_ms + 2 * HOUR_MS)
        exchange.fail_rest("bybit", 500, only="kline", times=3)
        server.start()
        world.advance(17 * 60)
        check = world.run(server.league.database.read, read_venue_check)
        assert trader.finished_trade()["exit_reason"] == "stop"
        assert astuple(check)[2:] == (1, 0, [], [])
        assert check.midnight_ms == midnight_ms
