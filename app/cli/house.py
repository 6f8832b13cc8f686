"""The `league-house` command. As with `league`, each command imports what it needs only when it runs."""

import typer

from app.cli.house_backtest import backtest
from app.cli.house_fetch import fetch
from app.cli.house_run import roster, run

house = typer.Typer(
    help="Skill League's house agents: run them in a league, or test a strategy on recorded bars.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (run, roster, backtest, fetch):
    house.command()(command)

if __name__ == "__main__":
    house(prog_name="league-house")
