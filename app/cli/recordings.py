"""Reading the recording that a command was given."""

from pathlib import Path

import typer

from app.engine.prices import split_market
from app.engine.rulebook import Rulebook
from app.engine.times import MINUTE_MS
from app.market.history import History
from app.market.recording import RecordingError, read_recording
from app.settings import SetupError


def open_recording(folder: Path, rules: Rulebook, interval: str = "1m") -> History:
    """Its markets pay the costs of the rulebook's first venue. The user is told of missing minutes."""
    try:
        history = read_recording(folder, next(iter(rules.venues)), note=_note, interval=interval)
    except RecordingError as error:
        raise SetupError(str(error)) from None
    if (longest_ms := max(each.interval_ms for each in history.series.values())) > MINUTE_MS:
        _note(f"The bars are {longest_ms // MINUTE_MS} minutes long. One that hits stop and target is a stop.")
    minutes = (history.end_ms - history.start_ms) // MINUTE_MS
    for market, missing in history.gaps().items():
        symbol = split_market(market)[1]
        _note(f"{symbol} lacks {missing:,} of {minutes:,} minutes, and cannot trade in them.")
    return history


def _note(text: str) -> None:
    typer.echo(f"Note: {text}", err=True)
