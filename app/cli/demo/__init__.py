"""`league demo`."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli.options import Host, Port, RulebookName, plain_errors

_DEMOS = Path("league-demo")


def demo(
    host: Host = "127.0.0.1",
    port: Port = 8000,
    data_dir: Annotated[
        Path | None, typer.Option(help="The demo's folder. By default, one for each rulebook in league-demo.")
    ] = None,
    recording: Annotated[
        Path | None, typer.Option(help="A folder of one-minute bars, to play instead of the simulated market.")
    ] = None,
    rulebook: RulebookName = "open",
    finished: Annotated[
        bool, typer.Option("--finished", help="Show a contest that has ended, with its final report and archive.")
    ] = False,
) -> None:
    """Run the league with no network: a simulated market, and house agents with a past behind them."""
    from app.cli.demo.server import run_demo
    from app.cli.rulebook_option import rulebook_for_store
    from app.clock import Clock
    from app.rulebooks import load_rulebook
    from app.settings import read_settings

    with plain_errors():
        name, settings = load_rulebook(rulebook).name, read_settings()
        folder = data_dir or _DEMOS / f"{name}{'-finished' if finished else ''}"
        rules = rulebook_for_store(rulebook, settings, folder)
        run_demo(settings, rules, recording, folder, host, port, Clock(), is_finished=finished)
