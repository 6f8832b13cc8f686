"""league verify: an outsider's check of an agent's ledger."""

import re
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.options import fail, labelled

if TYPE_CHECKING:
    from app.verify.rules import Rules

_BAD_LEDGER, _CANNOT_CHECK = 1, 2
_MOST_FAULTS_SHOWN = 50


def verify(
    source: Annotated[
        str, typer.Argument(metavar="URL|FILE", help="The address of /api/agents/SLUG/ledger, or a saved copy.")
    ],
    head: Annotated[
        str | None, typer.Option(metavar="HASH", help="A head that you saved earlier. It must still be in the chain.")
    ] = None,
    scores: Annotated[
        str | None,
        typer.Option(metavar="URL|FILE", help="For a saved ledger: /api/agents/SLUG/scores, or a saved copy of it."),
    ] = None,
    rulebook: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME|FILE|URL",
            help="The rulebook to hold it to, such as an archive's rulebook.json. Repeat it for more editions.",
        ),
    ] = None,
    prices: Annotated[
        str | None,
        typer.Option(
            metavar="venue|DIR", help="Also hold it to minute bars and funding: the venues' own, or a recording."
        ),
    ] = None,
) -> None:
    """Check a ledger's hash chain, and recompute its fills, fees, funding, balance, R and score.

    Exit status 1 names the first bad entry; 2 means that the check could not be made.
    Without --prices it cannot show that the recorded quotes were real.
    """
    from app.rulebooks import RulebookError
    from app.verify.faults import CannotCheck, Fault
    from app.verify.report import AGREES, LIMITS

    try:
        against_market = _verify(source, head, scores, rulebook or [], prices)
    except Fault as fault:
        typer.echo(f"FAILED at {fault}.")
        raise typer.Exit(_BAD_LEDGER) from None
    except (CannotCheck, RulebookError) as error:
        fail(str(error), _CANNOT_CHECK)
    if against_market:
        typer.echo("\nFAILED against the market's prices:")
        typer.echo("\n".join(f"- {fault}." for fault in against_market[:_MOST_FAULTS_SHOWN]))
        if unshown := against_market[_MOST_FAULTS_SHOWN:]:
            typer.echo(f"- and {len(unshown):,} more.")
        raise typer.Exit(_BAD_LEDGER)
    typer.echo(f"\nOK: the chain is whole and every figure adds up.\n{LIMITS if prices is None else AGREES}")


def _verify(source: str, head: str | None, scores: str | None, rulebooks: list[str], prices: str | None) -> list[str]:
    """Returns what disagrees with `prices`. Any other fault is raised."""
    from app.clock import Clock
    from app.rulebooks import shipped_editions
    from app.verify.check import Check
    from app.verify.exposures import Exposures
    from app.verify.faults import CannotCheck, shown
    from app.verify.published import latest_score, rules_beside, score_beside
    from app.verify.report import findings, timing_findings
    from app.verify.sources import chunks_of, is_address

    head = None if head is None else head.strip().lower()
    if head is not None and not re.fullmatch(r"[0-9a-f]{64}", head):
        raise CannotCheck(f"--head takes the hash of a reply's head, 64 hexadecimal digits, not '{shown(head)}'.")
    known = [_rules(name) for name in shipped_editions()]
    given = [edition for name in rulebooks for edition in _editions(_rules(name))]
    for stated in _editions(rules_beside(source)):
        if any(rules.edition == stated.edition for rules in given):
            continue
        shipped = next((rules for rules in known if rules.edition == stated.edition), None)
        trust = f"the rulebook {shown(stated.edition)} is taken as the server states it"
        if shipped is None:
            _say("Note", trust)
        elif changed := stated.differences_from(shipped):
            _say("Warning", f"{trust}, which is not as it ships: it differs in {', '.join(changed)}")
        known.append(stated)
    known += given
    # The score is fetched first, so that the ledger is sure to reach its head.
    published = score_beside(source) if scores is None else latest_score(scores)

    check = Check(known, head, published)
    check.exposures = None if prices is None else Exposures()
    fetched_ms = Clock().now_ms() if is_address(source) else None
    with closing(chunks_of(source)) as chunks:
        check.read(chunks)
    for label, value in findings(check):
        _say(label, value)
    check.compare_published()
    if published is None:
        _say("Published", "no score was found to compare. With a saved ledger, give --scores")
    else:
        _say("Published", f"the score as of {shown(published.as_of)}, at entry {published.head.seq}, agrees")
    for label, value in timing_findings(check):
        _say(label, value)
    if prices is None:
        return []
    from app.cli.verify_prices import check_prices

    return check_prices(check, prices, fetched_ms, _say)


def _editions(rules: "Rules | None") -> "list[Rules]":
    return [] if rules is None else [*rules.earlier_editions, rules]


def _rules(name_or_file: str) -> "Rules":
    """Passes a rulebook to the verifier as JSON, just as the API publishes it."""
    import msgspec

    from app.engine.codec import encode
    from app.rulebooks import load_rulebook
    from app.verify.exact import read_decimal
    from app.verify.faults import CannotCheck
    from app.verify.rules import Rules
    from app.verify.sources import document_at, is_address

    # JSON is what the API gives and a contest's archive holds.
    is_json = is_address(name_or_file) or name_or_file.lower().endswith(".json")
    figures = document_at(name_or_file) if is_json else encode(load_rulebook(name_or_file))
    try:
        return msgspec.json.decode(figures, type=Rules, dec_hook=read_decimal)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise CannotCheck(f"The rulebook {name_or_file} is wrong: {error}") from None


def _say(label: str, value: str) -> None:
    typer.echo(labelled(label, value))
