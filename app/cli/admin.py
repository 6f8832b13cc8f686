"""`league admin`."""

import typer

admin = typer.Typer(no_args_is_help=True)
