"""Runs the scoring in a child process, which cannot slow the server's event loop, or in a thread."""

import asyncio
import sys
from contextlib import closing

import msgspec
from msgspec import Struct
from sqlalchemy import make_url

from app.child_process import run_module
from app.engine.codec import encode
from app.engine.rulebook import Rulebook
from app.leaderboard.nightly.quotes import stored_quotes
from app.leaderboard.nightly.run import score_midnight
from app.store.db.database import Database, StoreError

# Otherwise numpy's matrix products take every core.
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


class ScoringFailed(Exception):
    pass


class _Job(Struct, frozen=True):
    database_url: str
    rules: Rulebook
    midnight_ms: int


async def score_in_child(database: Database, rules: Rulebook, midnight_ms: int) -> None:
    job = _Job(database.url.render_as_string(hide_password=False), rules, midnight_ms)
    if (failure := await run_module(__name__, encode(job), ONE_THREAD)) is not None:
        raise ScoringFailed(f"The scoring's {failure}")


async def score_in_thread(database: Database, rules: Rulebook, midnight_ms: int) -> None:
    """For a small league. Its clock may be stopped, so this does not wait for newer quotes to be stored."""
    await asyncio.to_thread(
        lambda: score_midnight(database, rules, midnight_ms, stored_quotes(database, fresh_at_ms=0))
    )


def _main() -> None:
    job = msgspec.json.decode(sys.stdin.buffer.read(), type=_Job)
    with closing(Database(make_url(job.database_url))) as database:
        try:
            quotes = stored_quotes(database, fresh_at_ms=job.midnight_ms)
            score_midnight(database, job.rules, job.midnight_ms, quotes, low_priority=True)
        except StoreError as error:
            sys.exit(f"The database failed: {error}")


if __name__ == "__main__":
    _main()
