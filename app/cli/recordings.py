"""Reading the recording that a command was given."""

from pathlib import Path

import typer

from app.engine.prices import split_market
from app.engine.rulebook import Rulebook
from app.engine.times import MINUTE_MS
from app.market.history import History
from app.market.recording import RecordingError, read_recording
from app.settings import SetupError


def open_recording(folder: Path, rules: Rulebook) -> History:
    """Its markets pay the costs of the rulebook's first venue. The user is told of missing minutes."""
    try:
        history = read_recording(folder, next(iter(rules.venues)), note=_note)
    except RecordingError as error:
        raise SetupError(str(error)) from None
    minutes = (history.end_ms - history.start_ms) // MINUTE_MS
    for market, missing in history.gaps().items():
        symbol = split_market(market)[1]
        _note(f"{symbol} lacks {missing:,} of {minutes:,} minutes, and cannot trade in them.")
    return history


def _note(text: str) -> None:
    typer.echo(f"Note: {text}", err=True)
