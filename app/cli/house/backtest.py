"""`league-house backtest`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.options import RulebookName, labelled, plain_errors

if TYPE_CHECKING:
    from agents_house.backtest.run import BacktestResult
    from app.contract.standings import Row

_MOST_NOTES = 5


def backtest(
    strategy: Annotated[
        str,
        typer.Argument(
            metavar="STRATEGY",
            help="momentum, mean-reversion, breakout, trend-pullback, squeeze or volume-surge, each also with "
            "-reversed after it; or your own, as file.py:name or module:name.",
        ),
    ],
    recording: Annotated[Path, typer.Option(help="A folder of bars: of one minute, or up to the strategy's interval.")],
    rulebook: RulebookName = "open",
    json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="TIME", help="Trade from this UTC date or time. Earlier bars warm it up."),
    ] = None,
    end: Annotated[
        str | None, typer.Option("--to", metavar="TIME", help="Stop at this UTC time. A date is its midnight.")
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A parameter of the strategy. Repeat it.")
    ] = None,
    trades: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save the finished trades: as JSON if it ends in .json, or else CSV."),
    ] = None,
) -> None:
    """Run a strategy through the league's engine on recorded bars, and score it."""
    from msgspec.structs import asdict

    from agents_house.backtest import run as backtester
    from agents_house.strategies.loading import load_strategy
    from app.cli.house.backtest_options import check_trades_file, read_parameters, save_trades, within
    from app.cli.progress import progress_bar
    from app.cli.recordings import open_recording
    from app.cli.score import score_in_words
    from app.engine.codec import encode
    from app.engine.times import rfc3339
    from app.rulebooks import load_rulebook

    with plain_errors():
        if trades is not None:
            check_trades_file(trades)
        rules, chosen = load_rulebook(rulebook), load_strategy(strategy, read_parameters(settings or []))
        history, from_ms = within(open_recording(recording, rules, chosen.interval), start, end)
    with progress_bar(chosen.name) as show:
        result = backtester.backtest(chosen, history, rules, from_ms=from_ms, on_progress=show)
    if trades is not None:
        with plain_errors():
            save_trades(trades, result.facts, chosen.name)
    for cause, count in list(result.refusals.items())[:_MOST_NOTES]:
        typer.echo(f"Note: {count} refused: {cause}", err=True)
    if json:
        row = asdict(_row(chosen.name, result, rfc3339(from_ms)))
        figures = asdict(result.returns) | asdict(result.figures)
        typer.echo(encode({**row, "figures": figures, "review": result.review, "prices": history.label}).decode())
    else:
        span = f"{rfc3339(from_ms)[:10]} to {rfc3339(history.end_ms - 1)[:10]}"
        typer.echo(f"{chosen.name} on {history.label}, {span}")
        typer.echo(score_in_words(result.score, rules.scoring, rules.cautions))
        typer.echo(_money_in_words(result))
        for finding in result.review.findings if result.review else ():
            typer.echo(labelled("Finding", finding))


def _row(name: str, result: "BacktestResult", joined_at: str) -> "Row":
    """What needs other agents, such as the rank, is null."""
    from app.contract.standings import Row
    from app.views.fields import same_fields

    return Row(
        slug=name,
        name=name,
        house=True,
        status=result.status,
        **same_fields(Row, result.score),
        equity=result.equity,
        **same_fields(Row, result.returns),
        joined_at=joined_at,
    )


def _money_in_words(result: "BacktestResult") -> str:
    returns, figures = result.returns, result.figures
    lines = [("Equity", f"${result.equity:,.2f}"), ("Return", f"{returns.return_pct:+.2f}%")]
    if returns.buy_and_hold_pct is not None:
        lines.append(("Buy and hold", f"{returns.buy_and_hold_pct:+.2f}%"))
    if figures.max_drawdown_pct is not None:
        lines.append(("Drawdown", f"{figures.max_drawdown_pct:.2f}%"))
    lines.append(("Status", result.status))
    return "\n".join(labelled(label, value) for label, value in lines)
