"""`league serve`."""

from typing import Annotated

import typer

from app.cli.options import DEFAULT_DATA_DIR, DataDir, Host, Port, RulebookName, plain_errors
from app.server.role import Role


def serve(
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
    from app.cli.server import run_server
    from app.clock import Clock
    from app.rulebooks import load_rulebook
    from app.settings import read_settings
    from app.store.identity import LIVE_PRICES, Identity
    from app.venues.live import live_sources

    with plain_errors():
        settings, identity, clock = read_settings(), Identity(load_rulebook(rulebook), LIVE_PRICES), Clock()
        sources = live_sources(settings, identity.rules, clock)
        with opened_league(settings, data_dir, identity, clock, host, port, role) as (store, listener):
            run_server(store, sources, clock, listener, role)
