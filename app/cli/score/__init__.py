"""league score: the league's score for anyone's trades."""

import re
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.options import fail, labelled

if TYPE_CHECKING:
    from app.cli.score.columns import Options
    from app.engine.rulebook import Cautions, Scoring
    from app.scoring.skill import Score, TradeTally

# Forty years. Drawing the resamples takes 10 KB a day.
_MAX_TRADING_DAYS = 15_000
_DOUBTFUL_R = 10
_ROW_FIELDS = ("trades", "trading_days", "average_r", "skill", "range_high", "level", "flags", "evidence")


def score(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="A table with closed_at, r and, for evidence, opened_at; or the export of a backtester or exchange.",
        ),
    ],
    json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    r: Annotated[str | None, typer.Option("--r", metavar="COLUMN", help="The column of R-multiples.")] = None,
    pnl: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of net profits.")] = None,
    risk: Annotated[
        str | None, typer.Option(metavar="AMOUNT|COLUMN", help="What each trade risked, in the profit's currency.")
    ] = None,
    stop: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column of first stops, which give the risk.")
    ] = None,
    sheet: Annotated[
        str | None, typer.Option(metavar="NAME", help="The sheet, or freqtrade strategy, if there are several.")
    ] = None,
    zone: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The zone of times that name none, if not UTC: +02:00, Europe/Berlin."),
    ] = None,
    day_first: Annotated[
        bool | None, typer.Option("--day-first/--month-first", help="How to read a date like 01/02/2026.")
    ] = None,
) -> None:
    """Score a file of trades by the rules of the open league."""
    # Imported here, so that other commands start without numpy.
    import msgspec

    from app.cli.score.columns import Options
    from app.rulebooks import load_rulebook
    from app.scoring.skill import score_agent
    from app.tables.times import read_zone

    if (r is not None and (pnl, risk, stop) != (None, None, None)) or None not in (risk, stop):
        fail("Give one way to find R: --r, or --pnl with one of --risk and --stop.", 2)
    try:
        options = Options(
            r, pnl, _amount_or_column(risk), stop, sheet, None if zone is None else read_zone(zone), day_first
        )
    except ValueError:
        fail(f"--zone {zone!r} does not name one time zone. Give one like +02:00 or Europe/Berlin.", 2)
    rules = load_rulebook().scoring
    result = score_agent(_tally(file, options), rules)
    if json:
        typer.echo(msgspec.json.encode({name: getattr(result, name) for name in _ROW_FIELDS}).decode())
    else:
        typer.echo(score_in_words(result, rules))


def _amount_or_column(risk: str | None) -> Decimal | str | None:
    if risk is None or not re.fullmatch(r"[-+$]*[\d.,]+ ?[%$]?", risk):
        return risk
    if not re.fullmatch(r"\$?\d{0,15}\.?\d{1,15}", risk) or not (amount := Decimal(risk.lstrip("$"))):
        fail(
            f"--risk {risk} is not an amount above zero. Write the money that each trade risked like 20 or 1250.50.", 2
        )
    return amount


def _tally(file: Path, options: "Options") -> "TradeTally":
    from app.cli.score.file import read_trades
    from app.scoring.trades import MILLION
    from app.tables.sheets import TableError

    try:
        read = read_trades(file, options)
    except TableError as error:
        fail(f"Cannot score {file}: {error}")
    record = read.finished.tally(read.still_open_ms)
    if len(record.days) > _MAX_TRADING_DAYS:
        fail(f"Cannot score {file}: it has {len(record.days)} trading days. Score at most {_MAX_TRADING_DAYS}.")
    if record.total_size_millionths > _DOUBTFUL_R * MILLION * len(read.finished):
        read.notes.append(
            f"the average trade wins or loses over {_DOUBTFUL_R} R. Check that R is not an amount of money."
        )
    for note in (*read.notes, *read.row_notes):
        typer.echo(f"Note: {note}", err=True)
    return record


def score_in_words(result: "Score", rules: "Scoring", cautions: "Cautions | None" = None) -> str:
    from app.scoring.cautions import explain_caution
    from app.scoring.flags import explain

    lines = [("Trades", str(result.trades)), ("Trading days", str(result.trading_days))]
    if result.average_r is not None:
        lines.append(("Average R", f"{result.average_r:+.6f}"))
    if result.skill is None:
        lines.append(("Skill score", f"none yet: still sampling, with {result.trades} of {rules.min_trades} trades"))
    else:
        lines.append(("Skill score", f"{result.skill:+.6f}"))
        lines.append((f"{rules.range_share:.0%} range", f"{result.skill:+.6f} to {result.range_high:+.6f}"))
    if result.timing_r is not None:
        low = "" if result.timing is None else f", with a low end of {result.timing:+.6f}"
        lines.append(("Timing", f"{result.timing_r:+.6f} without the markets' drift{low}"))
    lines.append(("Level", result.level))
    lines.append(
        ("Evidence", "needs opened_at for every trade" if result.evidence is None else f"{result.evidence:.6g}")
    )
    lines += [("Flag", f"{flag}: {explain(flag, rules)}") for flag in result.flags]
    if cautions is not None:
        lines += [("Caution", f"{each}: {explain_caution(each, cautions)}") for each in result.cautions]
    return "\n".join(labelled(label, value) for label, value in lines)
