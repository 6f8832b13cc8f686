"""One model's try at one practice run, before it enters a league."""

from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from decimal import Decimal
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from agents_house.models.meter import CapReached
from agents_house.practice.driver import NoAnswer, drive, on_trial
from agents_house.roster import ModelEntry, ModelSettings, Roster
from agents_house.runner.turns import SharingClient, make_turns, step_s
from skill_league import AsyncClient
from skill_league.types.practice import NewRun, RunResult


class Trial(Struct, frozen=True):
    """`cut_short` says why the run was finished before its end."""

    result: RunResult
    cost: Decimal
    cut_short: str | None


async def play_run(
    run: NewRun, entry: ModelEntry, folder: Path, environment: Mapping[str, str], on_step: Callable[[float], None]
) -> Trial:
    """Records go in a folder of the run's own. Spending is counted with that of the other runs in `folder`."""
    entry = replace(entry, markets=tuple(run.markets))
    roster, cut_short = Roster((entry,), ModelSettings()), None
    async with AsyncExitStack() as stack:
        client = await stack.enter_async_context(AsyncClient(run.url, run.key))
        sharing = {entry.name: await stack.enter_async_context(SharingClient(run.url, run.key))}
        turns, _ = make_turns(roster, sharing, folder / run.id, environment, stack, spending_folder=folder / "spending")
        turns[entry.name] = on_trial(turns[entry.name], client)
        try:
            await drive([client], turns, step_s(entry, roster), on_step)
        except (CapReached, NoAnswer) as error:
            cut_short = str(error)
        result = await client.finish_practice()
        return Trial(result, (await client.agent(result.row.slug)).figures.model_cost, cut_short)
