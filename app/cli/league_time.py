"""The league's time, for a command that has no venue to ask."""

import time

import typer

from app.clock import Clock, describe_step
from app.engine.times import MINUTE_MS
from app.store.db.database import Database
from app.store.queries.nights import read_clock_offset_ms
from app.store.queries.trading import latest_seen_ms

# A running engine stores its prices every second.
_WATCH_S = 2


def league_time_ms(database: Database) -> int:
    """The machine's time with the server's correction, unless a running engine's prices show that to be wrong."""
    with database.reading() as session:
        clock, seen_ms = Clock(read_clock_offset_ms(session)), latest_seen_ms(session)
    now_ms = clock.now_ms()
    if not seen_ms or abs(now_ms - seen_ms) < MINUTE_MS:
        return now_ms
    time.sleep(_WATCH_S)
    with database.reading() as session:
        latest_ms = latest_seen_ms(session)
    if latest_ms == seen_ms or abs(now_ms - latest_ms) < MINUTE_MS:
        return now_ms
    step = describe_step(now_ms - latest_ms)
    typer.echo(f"This machine's clock is off, {step}, so the running server's time is used.", err=True)
    return latest_ms
