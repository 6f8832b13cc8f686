"""The `league-house` command. As with `league`, each command imports what it needs only when it runs."""

import typer

from app.cli.house import backtest, check, fetch, play, practice, run
from app.cli.options import version_option

house = typer.Typer(
    name="league-house",
    callback=version_option,
    help="Skill League's house agents: run them in a league, or test a strategy on recorded bars.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (play.play, run.run, run.roster, check.check, backtest.backtest, practice.practice, fetch.fetch):
    house.command()(command)
