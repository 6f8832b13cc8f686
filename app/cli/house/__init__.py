"""The `league-house` command. As with `league`, each command imports what it needs only when it runs."""

import typer

from app.cli.house import backtest, fetch, run

house = typer.Typer(
    help="Skill League's house agents: run them in a league, or test a strategy on recorded bars.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (run.run, run.roster, backtest.backtest, fetch.fetch):
    house.command()(command)
