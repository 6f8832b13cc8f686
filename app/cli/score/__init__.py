"""league score: the league's score for anyone's trades."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.options import fail, labelled

if TYPE_CHECKING:
    from app.engine.rulebook import Scoring
    from app.scoring.skill import Score

_ROW_FIELDS = ("trades", "trading_days", "average_r", "skill", "range_high", "level", "flags", "evidence")


def score(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="A CSV with closed_at, r and, for evidence, opened_at; or a trades export."
        ),
    ],
    json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Score a file of trades by the rules of the open league."""
    # Imported here, so that other commands start without numpy.
    import msgspec

    from app.cli.score.file import read_trades
    from app.cli.score.table import ScoreFileError
    from app.rulebooks import load_rulebook
    from app.scoring.skill import score_agent, tally

    try:
        read = read_trades(file)
    except ScoreFileError as error:
        fail(f"Cannot score {file}: {error}")
    for note in read.notes:
        typer.echo(f"Note: {note}", err=True)

    rules = load_rulebook().scoring
    result = score_agent(tally(read.finished, open_trades=read.still_open, as_of_ms=read.as_of_ms), rules)
    if json:
        typer.echo(msgspec.json.encode({name: getattr(result, name) for name in _ROW_FIELDS}).decode())
    else:
        typer.echo(score_in_words(result, rules))


def score_in_words(result: "Score", rules: "Scoring") -> str:
    from app.scoring.flags import explain

    lines = [("Trades", str(result.trades)), ("Trading days", str(result.trading_days))]
    if result.average_r is not None:
        lines.append(("Average R", f"{result.average_r:+.6f}"))
    if result.skill is None:
        lines.append(("Skill score", f"none yet: still sampling, with {result.trades} of {rules.min_trades} trades"))
    else:
        lines.append(("Skill score", f"{result.skill:+.6f}"))
        lines.append((f"{rules.range_share:.0%} range", f"{result.skill:+.6f} to {result.range_high:+.6f}"))
    lines.append(("Level", result.level))
    lines.append(
        ("Evidence", "needs opened_at for every trade" if result.evidence is None else f"{result.evidence:.6g}")
    )
    lines += [("Flag", f"{flag}: {explain(flag, rules)}") for flag in result.flags]
    return "\n".join(labelled(label, value) for label, value in lines)
