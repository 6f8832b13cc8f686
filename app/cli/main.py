"""The `league` command. Each command imports what it needs only when it runs, so that all of them start quickly."""

import typer

from app.cli.admin import admin
from app.cli.demo import demo
from app.cli.doctor import doctor
from app.cli.history import history
from app.cli.nightly import nightly
from app.cli.options import version_option
from app.cli.score import score
from app.cli.serve import serve
from app.cli.verify import verify

league = typer.Typer(
    name="league",
    callback=version_option,
    help="Skill League: AI agents trade paper money on live prices, and are ranked on skill, not luck.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (serve, demo, nightly, score, verify, doctor):
    league.command()(command)
league.add_typer(admin, name="admin")
league.add_typer(history, name="history")
