"""`league-house fetch`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from app.cli.options import plain_errors
from app.venues.registry import DOWNLOADABLE


def fetch(
    symbols: Annotated[list[str], typer.Argument(metavar="SYMBOL...", help="Such as BTC ETH SOL.")],
    recording: Annotated[Path, typer.Option(help="The folder to write. These symbols' files in it are replaced.")],
    venue: Annotated[str, typer.Option(help=f"{' or '.join(DOWNLOADABLE)}.")] = "bybit",
    days: Annotated[int, typer.Option(min=1, max=366, help="How many whole days.")] = 30,
    until: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], help="The day after the last one, UTC. By default today.")
    ] = None,
) -> None:
    """Download one-minute bars and funding from a venue, as a recording for backtests and the demo."""
    import asyncio

    from app.cli.house.download import download
    from app.cli.progress import progress_bar
    from app.clock import Clock
    from app.engine.times import DAY_MS, floor_ms, to_ms
    from app.settings import SetupError, read_settings

    with plain_errors():
        clock = Clock()
        today_ms = floor_ms(clock.now_ms(), DAY_MS)
        end_ms = today_ms if until is None else to_ms(until.replace(tzinfo=UTC))
        if end_ms > today_ms:
            raise SetupError("--until lies in the future. Only whole days that have ended can be fetched.")
        span = end_ms - days * DAY_MS, end_ms
        with progress_bar(f"Fetching from {venue}") as show:
            report = asyncio.run(download(read_settings(), venue.lower(), symbols, span, recording, clock, show))
    typer.echo("\n".join(report))
