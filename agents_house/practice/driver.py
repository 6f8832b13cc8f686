"""Drives agents on a practice run's clock. Nobody is hurried: time passes only when every turn is done."""

from collections.abc import Callable, Mapping, Sequence

from agents_house.cycle import Cycle
from agents_house.runner.scheduler import AgentTurn
from app.concurrency import together
from app.engine.times import SECOND_MS, floor_ms, from_rfc3339
from skill_league import AsyncClient

_FIRST_CALLS = 3


class NoAnswer(Exception):
    def __init__(self, calls: int) -> None:
        super().__init__(f"The provider answered none of the first {calls} calls.")


async def drive(
    runs: Sequence[AsyncClient],
    turns: Mapping[str, AgentTurn],
    step_s: int,
    on_step: Callable[[float], None] = lambda share: None,
) -> None:
    """Plays runs of one episode to its end, in step. `on_step` is told the share played since this call began.

    All the turns share one `Cycle`, which reads through the first run's client: so that must not be a `SharingClient`.
    An alert in the first run brings the next turn forward.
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
        reached_ms, is_done = await _advance(runs[0], now_ms, floor_ms(now_ms, step_s * SECOND_MS) + step_s * SECOND_MS)
        for run in runs[1:]:
            await run.advance((reached_ms - now_ms) // SECOND_MS)
        now_ms = reached_ms
        on_step((now_ms - first_ms) / (end_ms - first_ms))


def on_trial(turn: AgentTurn, run: AsyncClient) -> AgentTurn:
    """A model's turn that raises `NoAnswer` if its first calls all fail, which means a wrong key, id or address."""
    has_answered = False

    async def take_turn(cycle: Cycle) -> None:
        nonlocal has_answered
        await turn(cycle)
        if not has_answered:
            row = (await run.account()).score
            has_answered = row.model_calls > row.failed_calls
            if not has_answered and row.model_calls >= _FIRST_CALLS:
                raise NoAnswer(row.model_calls)

    return take_turn


async def _advance(run: AsyncClient, now_ms: int, until_ms: int) -> tuple[int, bool]:
    """Stops early at an alert. Returns the time reached, and whether the run has ended."""
    while True:
        passed = await run.advance((until_ms - now_ms) // SECOND_MS, until_event=True)
        now_ms = from_rfc3339(passed.now)
        if passed.done or now_ms >= until_ms or any(event.type == "alert.triggered" for event in passed.events):
            return now_ms, passed.done


async def _take(turn: AgentTurn, cycle: Cycle) -> None:
    await turn(cycle)
