"""`league history`."""

from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.options import DEFAULT_DATA_DIR, DataDir, escaped, fail, plain_errors

if TYPE_CHECKING:
    from app.store.queries.price_history import Coverage

history = typer.Typer(invoke_without_command=True)

# Each is one transaction, which a running league's orders may have to wait for.
_DAYS_SAVED_AT_ONCE = 10


@history.callback()
def show(context: typer.Context, data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Say which one-minute bars the league has for practice and candles, or import more."""
    if context.invoked_subcommand is not None:
        context.default_map = {context.invoked_subcommand: {"data_dir": data_dir}}
        return
    from app.admin.reports import Report
    from app.cli.terminal import print_report
    from app.settings import read_settings
    from app.store.opening import open_made_store
    from app.store.queries.price_history import history_coverage

    with plain_errors(), closing(open_made_store(read_settings(), data_dir)) as database, database.reading() as session:
        rows = [_row(run) for run in history_coverage(session)]
    columns = ("market", "first bar", "last bar", "days", "bars", "missing", "imported", "prices")
    print_report(Report("Price history", columns, rows))


@history.command("import")
def import_recording(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder of one-minute bars and funding rates.")],
    data_dir: DataDir = DEFAULT_DATA_DIR,
    rulebook: Annotated[
        str | None, typer.Option(help="Before the first start, the rulebook that the league will run, if not open.")
    ] = None,
) -> None:
    """Add a recording to the history, under the league's first venue. It is kept for good."""
    from app.cli.recordings import open_recording
    from app.engine.times import DAY_MS, floor_ms, rfc3339
    from app.rulebooks import load_rulebook
    from app.settings import read_settings
    from app.store.identity import read_identity
    from app.store.opening import NoLeague, open_made_store, open_store
    from app.store.queries.price_history import save_series

    with plain_errors():
        settings, rules = read_settings(), load_rulebook(rulebook or "open")
        with (
            suppress(NoLeague),
            closing(open_made_store(settings, data_dir)) as database,
            database.reading() as session,
        ):
            if (stored := read_identity(session)) is not None:
                if rulebook is not None and rules.name != stored.rules.name:
                    fail(f"This store runs the rulebook {stored.rules.name!r}. Leave --rulebook out.")
                rules = stored.rules
        # Read before the store is made, so that a mistyped folder leaves nothing behind.
        recording, step_ms = open_recording(folder, rules), _DAYS_SAVED_AT_ONCE * DAY_MS
        with closing(open_store(settings, data_dir)) as database:
            for market, series in recording.series.items():
                first_ms, last_ms = int(series.start_ms[0]), int(series.start_ms[-1])
                for start_ms in range(floor_ms(first_ms, DAY_MS), last_ms + 1, step_ms):
                    try:
                        with database.writing() as session:
                            part = series.between(start_ms, start_ms + step_ms)
                            save_series(session, part, recording.label, imported=True)
                    except OverflowError as error:
                        fail(f"{error} Those from {rfc3339(start_ms)[:10]} on, and any later markets, were left out.")
                span = f"{_minute(first_ms)} to {_minute(last_ms)}"
                typer.echo(f"{market}: {len(series):,} bars and {len(series.settlements):,} funding rates, {span}.")
    typer.echo(f"Imported as {escaped(recording.label)}.")


def _row(run: "Coverage") -> tuple[str, ...]:
    from app.engine.times import DAY_MS

    span = _minute(run.first_ms), _minute(run.last_ms), f"{(run.end_ms - run.first_ms) / DAY_MS:.1f}"
    return run.market, *span, str(run.bars), str(run.missing_minutes), str(run.imported_bars), run.label


def _minute(at_ms: int) -> str:
    from app.engine.times import rfc3339

    return rfc3339(at_ms)[:16].replace("T", " ")
