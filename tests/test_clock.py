import json
import time

import pytest

from app.clock import Clock
from app.engine.times import DAY_MS, HOUR_MS
from app.venues.bybit.frames import BybitFrames
from app.venues.hyperliquid.frames import HyperliquidFrames
from tests.support.exchange_clients import Recorder

STEPS = [3 * DAY_MS, 20 * DAY_MS, HOUR_MS, 5000, -5000, -3 * DAY_MS]


class Machine:
    """Its clock is `error_ms` ahead of the true time."""

    def __init__(self, monkeypatch):
        self.true_ms, self.uptime_ms, self.error_ms = 1_800_000_000_000, 5000, 0
        monkeypatch.setattr(time, "time_ns", lambda: (self.true_ms + self.error_ms) * 1_000_000)
        monkeypatch.setattr(time, "monotonic_ns", lambda: self.uptime_ms * 1_000_000)

    def wait(self, ms):
        self.true_ms += ms
        self.uptime_ms += ms

    def ask_service(self, clock, wrong_by_ms=0):
        clock.note_time_service(clock.machine.epoch_ms() - self.error_ms + wrong_by_ms)


@pytest.fixture
def machine(monkeypatch):
    return Machine(monkeypatch)


def guarded(needs_evidence=True):
    clock = Clock()
    clock.guard(needs_evidence=needs_evidence)
    return clock


def test_an_unguarded_clock_is_the_machines_plus_its_offset(machine):
    clock = Clock(70)
    machine.error_ms = DAY_MS
    assert clock.now_ms() == machine.true_ms + DAY_MS + 70


@pytest.mark.parametrize("step_ms", STEPS)
@pytest.mark.parametrize("venue", ["bybit", "hyperliquid", None])
def test_a_step_of_the_machine_alone_is_never_taken(machine, caplog, step_ms, venue):
    clock = guarded()
    machine.error_ms = step_ms
    for _ in range(100):
        machine.wait(1000)
        if venue:
            clock.note_stamp(venue, machine.true_ms - 40)
        if venue == "bybit":
            machine.ask_service(clock)
        assert clock.now_ms() == machine.true_ms
    assert caplog.text.count("has stepped") == 1
    machine.error_ms = 0
    assert (clock.now_ms(), clock.step_ms, clock.offset_ms) == (machine.true_ms, 0, 0)


@pytest.mark.parametrize("step_ms", STEPS)
@pytest.mark.parametrize("witness", ["stamp", "service"])
def test_a_true_step_is_taken_on_the_first_evidence(machine, step_ms, witness):
    clock = guarded()
    clock.note_stamp("hyperliquid", machine.true_ms)
    machine.true_ms += step_ms
    clock.note_stamp("hyperliquid", machine.true_ms - 40) if witness == "stamp" else machine.ask_service(clock)
    assert (clock.now_ms(), clock.offset_ms) == (machine.true_ms, 0)


@pytest.mark.parametrize("step_ms", STEPS)
def test_the_time_service_needs_the_stamps_of_every_venue(machine, step_ms):
    clock = guarded()
    machine.ask_service(clock, step_ms)
    clock.note_stamp("bybit", machine.true_ms)
    clock.note_stamp("hyperliquid", machine.true_ms)
    clock.note_stamp("bybit", machine.true_ms + step_ms)
    assert clock.now_ms() == machine.true_ms
    clock.note_stamp("hyperliquid", machine.true_ms + step_ms)
    assert (clock.now_ms(), clock.offset_ms) == (machine.true_ms + step_ms, step_ms)


@pytest.mark.parametrize(("late_for_s", "taken_ms"), [(20, 0), (40, -5000)])
def test_late_books_confirm_a_small_step_back_only_if_they_stay_late(machine, late_for_s, taken_ms):
    clock = guarded()
    clock.note_stamp("bybit", machine.true_ms)
    machine.error_ms = -5000
    machine.wait(4000)
    for _ in range(late_for_s):
        clock.note_stamp("bybit", machine.true_ms - 4000)
        machine.wait(1000)
    assert clock.now_ms() == machine.true_ms + taken_ms


def test_a_stray_stamp_moves_nothing(machine):
    clock = guarded()
    clock.note_stamp("hyperliquid", machine.true_ms)
    clock.note_stamp("hyperliquid", machine.true_ms + 3 * DAY_MS)
    assert clock.now_ms() == machine.true_ms


@pytest.mark.parametrize("error_ms", [3 * DAY_MS, -3 * DAY_MS])
def test_a_wrong_start_is_corrected_and_the_machines_repair_changes_nothing(machine, error_ms):
    machine.error_ms = error_ms
    clock = guarded()
    clock.note_stamp("hyperliquid", machine.true_ms)
    assert clock.now_ms() == machine.true_ms
    machine.error_ms = 0
    assert (clock.now_ms(), clock.step_ms, clock.offset_ms) == (machine.true_ms, 0, 0)


@pytest.mark.parametrize("error_ms", [120_000, -DAY_MS])
@pytest.mark.parametrize(("late_ms", "service_wrong_by_ms"), [(3000, 0), (0, -3000), (0, HOUR_MS)])
def test_a_wrong_start_is_misled_by_neither_a_late_book_nor_a_wrong_service(
    machine, error_ms, late_ms, service_wrong_by_ms
):
    machine.error_ms = error_ms
    clock = guarded()
    machine.ask_service(clock, service_wrong_by_ms)
    clock.note_stamp("bybit", machine.true_ms - late_ms)
    assert clock.now_ms() == machine.true_ms


@pytest.mark.parametrize("step_ms", [3 * DAY_MS, -HOUR_MS])
def test_with_no_venue_a_step_must_last(machine, step_ms):
    clock = guarded(needs_evidence=False)
    machine.error_ms = step_ms
    for wait_ms in (0, 25_000):
        machine.wait(wait_ms)
        assert clock.now_ms() == machine.true_ms
    machine.wait(5000)
    assert clock.now_ms() == machine.true_ms + step_ms


def test_with_no_venue_a_sleep_is_believed(machine):
    clock = guarded(needs_evidence=False)
    machine.true_ms += 8 * HOUR_MS
    assert clock.now_ms() == machine.true_ms


def test_a_busy_kraken_holds_off_any_step(machine):
    clock = guarded(needs_evidence=False)
    for tick in range(400):
        machine.error_ms = HOUR_MS if tick >= 20 else 0
        machine.wait(250)
        clock.note_stamp("kraken", machine.true_ms)
        assert clock.now_ms() == machine.true_ms


@pytest.mark.parametrize("kind", [BybitFrames, HyperliquidFrames])
def test_each_venues_books_show_their_stamps_to_the_clock(machine, kind):
    frames = kind(clock := guarded())
    frames.watch({"BTC"})
    machine.true_ms += DAY_MS
    book = {"coin": "BTC", "time": machine.true_ms, "bbo": [{"px": "1"}, {"px": "2"}]}
    bybit = {"topic": "orderbook.1.BTC", "ts": machine.true_ms, "data": {"b": [["1", "1"]], "a": [["2", "1"]]}}
    frames.feed(json.dumps(bybit if kind is BybitFrames else {"channel": "bbo", "data": book}), Recorder())
    assert clock.now_ms() == machine.true_ms
