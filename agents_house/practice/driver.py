"""Drives agents on a practice run's clock. Nobody is hurried: time passes only when every turn is done."""

from collections.abc import Callable, Mapping, Sequence

from agents_house.cycle import Cycle
from agents_house.runner.scheduler import AgentTurn
from app.concurrency import together
from app.engine.times import SECOND_MS, from_rfc3339
from skill_league import AsyncClient


async def drive(
    runs: Sequence[AsyncClient],
    turns: Mapping[str, AgentTurn],
    step_s: int,
    on_step: Callable[[float], None] = lambda share: None,
) -> None:
    """Plays runs of one episode to its end, in step. `on_step` is told the share played since this call began.

    All the turns share one `Cycle`, which reads through the first run's client: so that must not be a `SharingClient`.
    An error in a turn ends the others and is raised, and the runs can then be driven on from where they stand.
    """
    views = [(await run.practice_run()).run for run in runs]
    first_ms = now_ms = max(from_rfc3339(view.now) for view in views)
    end_ms, is_done = from_rfc3339(views[0].ends_at), any(view.done for view in views)
    for run, view in zip(runs, views, strict=True):
        # An earlier drive may have been stopped between two advances.
        if not view.done and (behind_ms := now_ms - from_rfc3339(view.now)):
            await run.advance(behind_ms // SECOND_MS)
    rules = await runs[0].rules()
    while not is_done:
        cycle = Cycle(runs[0], rules, await runs[0].snapshot())
        try:
            await together(*(_take(turn, cycle) for turn in turns.values()))
        finally:
            await cycle.close()
        # Turns fall on multiples of the step, where bars close, wherever the run began.
        seconds = step_s - now_ms // SECOND_MS % step_s
        for run in runs:
            passed = await run.advance(seconds)
        now_ms, is_done = from_rfc3339(passed.now), passed.done
        on_step((now_ms - first_ms) / (end_ms - first_ms))


async def _take(turn: AgentTurn, cycle: Cycle) -> None:
    await turn(cycle)
