import asyncio

import pytest

from app.store.queries.practice import RunState, Step, add_step, steps_after
from app.store.tables.practice import RunRow, RunStepRow

pytestmark = pytest.mark.anyio

FIRST = Step(True, b"first")


@pytest.fixture(autouse=True)
def _two_runs(database):
    times = {"history_ms": 0, "started_ms": 0, "changed_ms": 0, "now_ms": 0}
    with database.writing() as session:
        for run in ("a", "b"):
            session.add(
                RunRow(id=run, agent_id=1, token=run, key_hash=run, setup="", version=0, has_ended=False, **times)
            )
            session.add(RunStepRow(run_id=run, version=0, is_image=True, body=FIRST.body))


async def add(database, version, step, run="a"):
    return await database.write_once(add_step, run, RunState(version, version * 60_000), step, 1)


async def test_an_image_replaces_its_own_runs_steps_alone(database):
    change, image = Step(False, b"\0change"), Step(True, b"image")
    assert await add(database, 1, change)
    assert await database.read(steps_after, "a", -1) == (RunState(1, 60_000), [FIRST, change])
    assert await add(database, 2, image)
    assert await database.read(steps_after, "a", -1) == (RunState(2, 120_000), [image])
    assert await database.read(steps_after, "b", -1) == (RunState(0, 0), [FIRST])


@pytest.mark.parametrize(("run", "version"), [("a", 0), ("a", 2), ("gone", 1)])
async def test_a_step_for_another_version_changes_nothing(database, run, version):
    assert not await add(database, version, Step(True, b"late"), run)
    assert await database.read(steps_after, "a", -1) == (RunState(0, 0), [FIRST])


async def test_of_steps_that_race_exactly_one_counts(database):
    for version in range(1, 11):
        steps = [Step(True, bytes([version, each])) for each in range(3)]
        added = await asyncio.gather(*(add(database, version, step) for step in steps))
        assert added.count(True) == 1
        assert (await database.read(steps_after, "a", -1))[1] == [steps[added.index(True)]]
