"""`league demo`."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli.options import DataDir, Host, Port, RulebookName, plain_errors

_DEMO_DATA_DIR = Path("league-demo")


def demo(
    host: Host = "127.0.0.1",
    port: Port = 8000,
    data_dir: DataDir = _DEMO_DATA_DIR,
    recording: Annotated[
        Path | None, typer.Option(help="A folder of one-minute bars, to play instead of the simulated market.")
    ] = None,
    rulebook: RulebookName = "open",
) -> None:
    """Run the league with no network: a simulated market, and house agents with a month behind them."""
    from app.cli.demo_server import run_demo
    from app.market.clock import Clock
    from app.rulebooks import load_rulebook
    from app.settings import read_settings

    with plain_errors():
        run_demo(read_settings(), load_rulebook(rulebook), recording, data_dir, host, port, Clock())
