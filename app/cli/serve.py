"""`league serve`."""

from typing import Annotated

import typer

from app.cli.options import DEFAULT_DATA_DIR, DataDir, Host, Port, RulebookName, plain_errors
from app.server.role import Role


def serve(
    context: typer.Context,
    host: Host = "127.0.0.1",
    port: Port = 8000,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    rulebook: RulebookName = "open",
    role: Annotated[
        Role, typer.Option(case_sensitive=False, help="Run one part of the league, on PostgreSQL and Redis.")
    ] = Role.ALL,
) -> None:
    """Run the league on live prices."""
    from app.cli.opening import opened_league
    from app.cli.rulebook_option import rulebook_for_store
    from app.cli.server import run_server
    from app.clock import Clock
    from app.settings import read_settings
    from app.store.identity import LIVE_PRICES, Identity
    from app.venues.live import live_sources

    with plain_errors():
        settings, source = read_settings(), context.get_parameter_source("rulebook")
        option = settings.rulebook if source is not None and source.name == "DEFAULT" else rulebook
        identity, clock = Identity(rulebook_for_store(option or rulebook, settings, data_dir), LIVE_PRICES), Clock()
        sources = live_sources(settings, identity.rules, clock)
        with opened_league(settings, data_dir, identity, clock, host, port, role, option) as (store, listener):
            run_server(store, sources, clock, listener, role)
