"""`league nightly`."""

import os
from contextlib import closing

import typer

from app.cli.options import DEFAULT_DATA_DIR, DataDir, plain_errors


def nightly(data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Score everything that has finished so far, and publish it. Safe beside a running server."""
    from app.leaderboard.nightly.child import ONE_THREAD

    # Set before numpy is imported.
    os.environ.update(ONE_THREAD)

    from app.cli.league_time import league_time_ms
    from app.engine.times import rfc3339
    from app.leaderboard.nightly.run import NotEnded, score_now
    from app.settings import SetupError, read_settings
    from app.store.opening import open_existing_store
    from app.store.queries.scores import count_standings

    with plain_errors():
        database, identity = open_existing_store(read_settings(), data_dir)
        with closing(database):
            try:
                night = score_now(database, identity.rules, league_time_ms(database), low_priority=True)
            except NotEnded as error:
                raise SetupError(str(error)) from None
            with database.reading() as session:
                scored, ranked = count_standings(session, night)
    done = "The result is final," if night.is_final(identity.rules) else "Published the scores"
    placed = "With a range" if identity.rules.ranking.figure == "skill" else "Ranked"
    typer.echo(f"{done} as of {rfc3339(night.cutoff_ms)}. Agents: {scored}. {placed}: {ranked}.")
