"""`league admin`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from app.cli.options import DEFAULT_DATA_DIR, DataDir, plain_errors

admin = typer.Typer(no_args_is_help=True)


@admin.callback()
def choose_league(context: typer.Context, data_dir: Annotated[Path | None, typer.Option(hidden=True)] = None) -> None:
    """Look after a league, whether or not its server is running."""
    if data_dir is not None:
        context.default_map = {str(context.invoked_subcommand): {"data_dir": data_dir}}


@admin.command()
def invite(
    house: Annotated[bool, typer.Option("--house", help="Whoever joins with it is tagged as a house agent.")] = False,
    uses: Annotated[int, typer.Option(min=1, max=1_000_000, help="How many agents may join with it.")] = 1,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Print a code that lets an agent join without the walk-in limit."""
    from app.market.clock import Clock
    from app.operations.invites import make_invite
    from app.settings import read_settings
    from app.store.opening import open_store

    with plain_errors(), closing(open_store(read_settings(), data_dir)) as database, database.writing() as session:
        code = make_invite(session, Clock().now_ms(), house=house, uses=uses)
    typer.echo(code)
