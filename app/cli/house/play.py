"""`league-house play`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.house.run import DEFAULT_STATE_DIR, Cycles, Invite, StateDir, Url, run_until_stopped
from app.cli.options import escaped, fail, labelled

if TYPE_CHECKING:
    from agents_house.practice.trial import Trial
    from agents_house.roster import ModelEntry

_USUAL_KEY_ENV = "MODEL_API_KEY"
_LARGEST_PROMPT_BYTES = 2**16
_INTERRUPTED = 130


def play(
    url: Url,
    name: Annotated[str, typer.Option(help="The agent's name. Give the same one again to go on.")],
    model: Annotated[str, typer.Option(help="The provider's id of the model.")],
    base_url: Annotated[str, typer.Option(help="The provider's address, such as https://api.openai.com/v1.")],
    prompt: Annotated[Path | None, typer.Option(help="A text file of your instructions to the model.")] = None,
    practice: Annotated[
        bool, typer.Option("--practice", help="Play past prices instead, and show the result.")
    ] = False,
    key_env: Annotated[
        str | None, typer.Option(help=f"The variable that holds the provider's key. By default {_USUAL_KEY_ENV}.")
    ] = None,
    api: Annotated[str, typer.Option(help="openai, for any compatible server, or anthropic.")] = "openai",
    every: Annotated[str, typer.Option(help="How often the model decides.")] = "1h",
    markets: Annotated[str, typer.Option(help="Such as BTC,ETH. By default the model chooses among all.")] = "",
    input_price: Annotated[float | None, typer.Option(help="Dollars per million tokens sent.")] = None,
    output_price: Annotated[float | None, typer.Option(help="Dollars per million tokens received.")] = None,
    daily_cap: Annotated[float, typer.Option(help="The most dollars to spend in a UTC day, at those prices.")] = 5,
    max_tokens: Annotated[int | None, typer.Option(help="The most tokens in one reply, thinking included.")] = None,
    timeout_s: Annotated[float, typer.Option(help="The most seconds to wait for one reply.")] = 150,
    days: Annotated[int | None, typer.Option(min=1, max=90, help="With --practice: how many. By default 7.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="With --practice: the same seed, the same days.")] = None,
    state_dir: StateDir = DEFAULT_STATE_DIR,
    invite: Invite = None,
    cycles: Cycles = None,
) -> None:
    """Enter your own model in a league, with no roster to write. Try it first with --practice."""
    from msgspec.structs import replace

    from agents_house.roster import ModelSettings, Roster
    from agents_house.runner.roster_file import RosterError, model_entry

    if (input_price is None) != (output_price is None):
        fail("Give both --input-price and --output-price, or neither.", 2)
    if practice and cycles is not None:
        fail("--cycles is for a live league. Shorten a practice run with --days or --every.", 2)
    if not practice and (days, seed) != (None, None):
        fail("--days and --seed are for --practice.", 2)
    fields = {
        "name": name,
        "model": model,
        "base_url": base_url,
        "api": api.lower(),
        "key_env": key_env or (_USUAL_KEY_ENV if os.environ.get(_USUAL_KEY_ENV) else None),
        "input_price": input_price or 0,
        "output_price": output_price or 0,
        "daily_cap": daily_cap,
        "max_tokens": max_tokens,
        "timeout_s": timeout_s,
        "every": every,
        "prompt": "" if prompt is None else _instructions(prompt),
        "house_strategies": False,
    }
    try:
        entry = replace(model_entry(fields, os.environ), markets=tuple(markets.replace(",", " ").split()))
    except RosterError as error:
        fail(str(error), 2)
    if input_price is None:
        typer.echo("Note: with no --input-price and --output-price, calls count as free and have no cap.", err=True)
    if practice:
        _practise(url, entry, state_dir, invite, days, seed)
    else:
        run_until_stopped(url, Roster((entry,), ModelSettings()), state_dir, invite, cycles)


def _instructions(path: Path) -> str:
    from agents_house.roster import LONGEST_PROMPT
    from app.files import decoded

    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_PROMPT_BYTES + 1)
        text = None if len(data) > _LARGEST_PROMPT_BYTES else "\n".join(decoded(data).splitlines()).strip()
    except OSError as error:
        fail(f"Cannot read the prompt {path}: {error.strerror}. --prompt takes the name of a text file.", 2)
    except UnicodeDecodeError:
        fail(f"{path} is not UTF-8. Save it as plain text, in UTF-8.", 2)
    if text is None or len(text) > LONGEST_PROMPT:
        fail(f"{path} has more than {LONGEST_PROMPT:,} characters, which is the most for a prompt.", 2)
    return text or fail(f"{path} is empty. Write your instructions in it, or leave --prompt out.", 2)


def _practise(
    url: str, entry: "ModelEntry", state_dir: Path, invite: str | None, days: int | None, seed: int | None
) -> None:
    import asyncio
    import logging
    from contextlib import AsyncExitStack

    from agents_house.practice.trial import play_run
    from agents_house.runner.run import RunError, joined_client, league_folder, lock_folder
    from agents_house.state import StateError
    from app.cli.logs import start_logging
    from app.cli.progress import progress_bar
    from skill_league.errors import LeagueError

    folder = state_dir / "practice"

    async def practise() -> "Trial":
        async with AsyncExitStack() as stack:
            lock_folder(stack, folder)
            league = await joined_client(url, entry.name, league_folder(state_dir, url), invite, stack)
            run = (await league.start_practice(days, symbols=entry.markets or None, seed=seed)).run
            typer.echo(f"Practising on {run.prices}. Watch it at {run.url}/", err=True)
            typer.echo(f"Each prompt and reply is kept in {folder / run.id}", err=True)
            return await play_run(run, entry, folder, os.environ, stack.enter_context(progress_bar(entry.name)))

    start_logging()
    # Only what was not done is worth a line beside the progress.
    logging.getLogger("agents_house.models").setLevel(logging.WARNING)
    try:
        trial = asyncio.run(practise())
    except KeyboardInterrupt:
        fail("Stopped.", _INTERRUPTED)
    except (RunError, StateError, LeagueError) as error:
        fail(escaped(str(error)))
    typer.echo(_in_words(trial))
    if trial.cut_short is not None:
        fail(f"The run was finished early. {trial.cut_short}")


def _in_words(trial: "Trial") -> str:
    row, baselines, revealed = trial.result.row, trial.result.baselines, trial.result.revealed
    lines = [
        ("Played", f"{revealed.start[:10]} to {revealed.end[:10]}, on {revealed.prices}, with --seed {revealed.seed}"),
        ("Markets", ", ".join(each.market for each in revealed.markets)),
        (
            "Model calls",
            f"{row.model_calls}, of which {row.failed_calls} failed and {row.unreadable_calls} were unreadable",
        ),
        ("Model cost", f"${trial.cost:,.4f}"),
        ("Trades", str(row.trades)),
        ("Return", f"{row.return_pct:+.2f}%"),
    ]
    if baselines.buy_and_hold_pct is not None:
        lines.append(("Buy and hold", f"{baselines.buy_and_hold_pct:+.2f}%"))
    if row.average_r is not None:
        lines.append(("Average R", f"{row.average_r:+.2f}"))
    if baselines.twins_worse is not None:
        lines.append(("Random twins", f"{baselines.twins_worse:.0%} of {baselines.twins} did worse"))
    return "\n".join([*(labelled(label, escaped(value)) for label, value in lines), trial.result.notice])
