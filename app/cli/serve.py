"""`league serve`."""

from app.cli.options import DEFAULT_DATA_DIR, DataDir, Host, Port, RulebookName, plain_errors


def serve(
    host: Host = "127.0.0.1", port: Port = 8000, data_dir: DataDir = DEFAULT_DATA_DIR, rulebook: RulebookName = "open"
) -> None:
    """Run the league on live prices."""
    from app.cli.server import opened_league, run_server
    from app.cli.venues import live_sources
    from app.market.clock import Clock
    from app.rulebooks import load_rulebook
    from app.settings import read_settings
    from app.store.identity import LIVE_PRICES, Identity

    with plain_errors():
        settings, identity, clock = read_settings(), Identity(load_rulebook(rulebook), LIVE_PRICES), Clock()
        sources = live_sources(settings, identity.rules, clock)
        with opened_league(settings, data_dir, identity, host, port) as opened:
            run_server(opened, sources, clock)
