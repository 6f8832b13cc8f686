import asyncio
import stat
import time
from types import SimpleNamespace

import httpx
import pytest
from msgspec.structs import replace

from agents_house.errors import refusal_in
from agents_house.runner.scheduler import Scheduler
from agents_house.state import StateError, StateFile
from app.engine.rulebook import Dates
from app.engine.times import DAY_MS, rfc3339, to_datetime
from app.rulebooks import load_rulebook

pytestmark = pytest.mark.anyio
RULES = load_rulebook()


class League:
    """Its cycle moves on only when a test says so, and its clock is a day behind this machine's."""

    def __init__(self):
        self.number = 0
        self.start_ms = int(time.time() * 1000) - DAY_MS
        self.fetches = 0
        self.asked = asyncio.Event()

    async def rules(self):
        return RULES

    async def snapshot(self):
        self.asked.set()
        at_ms = self.start_ms + 50 * self.number
        return SimpleNamespace(id=str(self.number), at=rfc3339(at_ms), next_at=rfc3339(at_ms + 50))

    async def markets(self):
        self.fetches += 1
        return SimpleNamespace(markets=[])


async def test_a_hang_and_a_crash_touch_no_other_agent_and_cycles_never_overlap(tmp_path, caplog):
    league, seen = League(), []

    async def hangs(cycle):
        try:
            await cycle.markets()
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.01)
            seen.append(f"cut {cycle.snapshot.id}")

    async def crashes(cycle):
        raise RuntimeError("a bug")

    async def works(cycle):
        await cycle.markets()
        seen.append(f"ran {cycle.snapshot.id}")
        league.number += 1

    await Scheduler(league, {"A": hangs, "B": crashes, "C": works}, tmp_path / "last.json").run(cycles=3)
    assert seen == ["ran 0", "cut 0", "ran 1", "cut 1", "ran 2", "cut 2"]
    assert league.fetches == 3
    assert caplog.text.count("B crashed") == caplog.text.count("A had not finished") == 3


async def test_a_restart_does_not_repeat_a_cycle_and_a_stop_lets_a_turn_finish(tmp_path):
    league, stop, seen = League(), asyncio.Event(), []

    async def works(cycle):
        if cycle.snapshot.id == "1":
            stop.set()
            await asyncio.sleep(0.02)
        seen.append(cycle.snapshot.id)

    await Scheduler(league, {"A": works}, tmp_path / "last.json").run(cycles=1)
    league.asked.clear()
    again = asyncio.create_task(Scheduler(league, {"A": works}, tmp_path / "last.json").run(stop))
    await league.asked.wait()
    league.number = 1
    await again
    assert seen == ["0", "1"]


async def test_nobody_runs_before_a_contests_start_and_its_end_ends_the_run(tmp_path, caplog):
    caplog.set_level("INFO")
    league, seen = League(), []
    dates = Dates(to_datetime(league.start_ms + 100), to_datetime(league.start_ms + 200))
    snapshot = league.snapshot

    async def rules():
        league.number += league.number < 2 and league.asked.is_set()
        return replace(RULES, dates=dates)

    async def snapshot_until_the_end():
        if league.number == 4:
            error = {"error": {"code": "season_over", "message": "It has ended."}}
            raise refusal_in(httpx.Response(409, json=error))
        return await snapshot()

    async def thinks_on(cycle):
        seen.append(cycle.snapshot.id)
        league.number += 1
        await asyncio.Event().wait()

    league.rules, league.snapshot = rules, snapshot_until_the_end
    await Scheduler(league, {"A": thinks_on}, tmp_path / "last.json").run()
    assert seen == ["2", "3"]
    assert caplog.text.count("Waiting for the contest") == caplog.text.count("over, after 2 cycles") == 1


@pytest.mark.parametrize("damage", [b"", b'{"a": 2', b'{"a": "two"}', b"\xff\x00", None])
async def test_bad_state_is_recovered_from_the_previous_copy(tmp_path, damage):
    path = tmp_path / "state.json"
    state = StateFile(path, dict[str, int], {})
    for number in (1, 2):
        state.value["a"] = number
        await state.save()
    assert StateFile(path, dict[str, int], {}).value == {"a": 2}
    assert {stat.S_IMODE(each.stat().st_mode) for each in tmp_path.iterdir()} == {0o600}
    for _ in range(2):
        path.unlink() if damage is None else path.write_bytes(damage)
        recovered = StateFile(path, dict[str, int], {})
        assert recovered.value == {"a": 1}
        await recovered.save()


def test_state_with_no_good_copy_is_not_taken_for_a_fresh_start(tmp_path):
    (tmp_path / "state.json").write_text("{")
    with pytest.raises(StateError, match=r"state\.json is damaged"):
        StateFile(tmp_path / "state.json", dict[str, int], {})
