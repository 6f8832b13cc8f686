"""`league admin status` and `league admin try-alert`."""

from contextlib import closing

import typer

from app.cli.admin_common import now_ms, store_session
from app.cli.options import DEFAULT_DATA_DIR, DataDir, fail, plain_errors

_MISSED_REPORTS = 3


def status(data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Show the league's health, as its server last stored it. Exits with 1 if it needs you."""
    from app.admin.reports import health_report, minute
    from app.cli.terminal import print_report
    from app.health.watch import STORED_EVERY_MS, lasting
    from app.store.queries.nights import read_clock_offset_ms
    from app.store.queries.operator.health import read_status

    with store_session(data_dir, writing=False) as session:
        stored, league_ms = read_status(session), now_ms() + read_clock_offset_ms(session)
    if not stored.readings:
        fail("No server has stored the league's health yet. Is it running?")
    print_report(health_report(stored))
    if league_ms - stored.at_ms > _MISSED_REPORTS * STORED_EVERY_MS:
        fail(f"That was at {minute(stored.at_ms)} UTC, and no server has reported since. Is it running?")
    raise typer.Exit(1 if lasting(stored) else 0)


def try_alert(data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Send one message to LEAGUE_ALERT_URL, as the server would."""
    from app.health.alerts import AlertFailed, send_alert
    from app.settings import read_settings
    from app.store.opening import open_existing_store

    with plain_errors():
        if (settings := read_settings()).alert_url is None:
            fail("LEAGUE_ALERT_URL is not set.")
        database, identity = open_existing_store(settings, data_dir)
    with closing(database):
        try:
            send_alert(settings, identity.rules, "This is a test. Nothing needs you.")
        except AlertFailed as error:
            fail(str(error))
    typer.echo("The message was accepted. Check that it has reached you.")


COMMANDS = (status, try_alert)
