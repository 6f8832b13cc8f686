"""What a passed check found, in words."""

from app.verify.check import Check
from app.verify.exact import written
from app.verify.faults import shown
from app.verify.score import Score
from app.verify.times import epoch_ms

LIMITS = (
    "This check cannot prove that the quotes were real. It shows only that the figures follow from the quotes and "
    "rates that the ledger records. --prices compares those with the venue's."
)
AGREES = "Its fills, stops and funding agree with those prices, apart from anything listed as unchecked or a warning."
_DAY_MS = 86_400_000
_PRICES = {
    "live": "live, the ledger says",
    "simulated": "simulated: no real market made them",
    "recorded": "recorded history, played back: not live",
}


def findings(check: Check) -> list[tuple[str, str]]:
    audit, chain = check.audit, check.chain
    assert audit.opening is not None
    lines = [
        ("Entries", f"{chain.seq}, of agent {chain.agent}"),
        ("Recomputed", f"fills: {audit.fills}; funding payments: {len(audit.settlements)}"),
        ("Balance", written(audit.balance)),
        ("Prices", _PRICES[audit.opening.prices]),
        ("Head", chain.hash),
    ]
    if audit.depths["book"] or audit.depths["flat"]:
        walked, flat = audit.depths["book"], audit.depths["flat"]
        lines.append(("Depth", f"fills that walked the book: {walked}; at the flat slippage for lack of one: {flat}"))
    if audit.opening.practice:
        lines.append(("Practice", "this is a practice run on past prices, which is never ranked"))
    if check.saved_head_seq is None:
        lines.append(("Saved head", "none given, so a cut or a complete rewrite would pass. Keep the head above"))
    else:
        lines.append(("Saved head", f"found at entry {check.saved_head_seq}: nothing up to it has changed"))
    lines += _score(check.score())
    for edition, rules in check.editions.named.items():
        if rules is None:
            trust = "its capital and rates were taken on trust, and the open league's scoring used"
            lines.append(("Warning", f"the rulebook {shown(edition)} is not known here: {trust}. Give --rulebook"))
        else:
            lines.append(("Rulebook", shown(edition)))
    if audit.unchecked_risks:
        lines.append(("Warning", f"without the rulebook, {audit.unchecked_risks} of the risks were taken on trust"))
    if audit.repriced:
        named = shown(", ".join(sorted(audit.repriced)), 200)
        lines.append(("Warning", f"these trades paid a later edition's costs, and could pass their risk: {named}"))
    if unwatched := sum(trade.unwatched for trade in audit.trades.values()):
        lines.append(("Unwatched", f"{unwatched} of the trades: an outage may have hidden a crossing of the stop"))
    if audit.finishing is not None:
        lines.append(("Warning", "it ends between a trade's last fill and its summary, so it is not the whole ledger"))
    return lines


def timing_findings(check: Check) -> list[tuple[str, str]]:
    """Of the published score, once it has been found to agree."""
    if (score := check.published) is None or not score.trades:
        return []
    if score.timing_r is None:
        return [("Timing", "that score has none, as one from the first release has not, so none was compared")]
    low = "" if score.timing is None else f", with a low end of {score.timing:+.6f}"
    lines = [("Timing", f"{score.timing_r:+.6f}R on average{low}, taking the published midnight prices on trust")]
    as_of_ms = epoch_ms(score.as_of)
    finished = [trade for trade in check.audit.trades.values() if trade.closed_ms is not None]
    earlier = {trade.market for trade in finished if trade.opened_ms < as_of_ms - as_of_ms % _DAY_MS}
    if unpriced := earlier - {run.market for run in score.midnight_prices}:
        named = shown(", ".join(sorted(unpriced)), 200)
        lines.append(("Note", f"these markets have no whole day of published prices, and so no drift: {named}"))
    lines += [("Caution", caution) for caution in score.cautions]
    if (since := score.since_candidate) is not None:
        average = "" if since.average_r is None else f", averaging {since.average_r:+.6f}R"
        lines.append(
            ("Candidate", f"first at {shown(since.at)}, the score says; trades since: {since.trades}{average}")
        )
    return lines


def _score(score: Score) -> list[tuple[str, str]]:
    lines = [("Trades", str(score.trades)), ("Trading days", str(score.trading_days))]
    if score.average_r is not None:
        lines.append(("Average R", f"{score.average_r:+.6f}"))
    if score.skill is None:
        lines.append(("Skill score", "none yet: still sampling"))
    else:
        lines.append(("Skill score", f"{score.skill:+.6f}, in a range up to {score.range_high:+.6f}"))
    lines += [("Level", score.level), ("Evidence", f"{score.evidence:.6g}")]
    return lines + [("Flag", flag) for flag in score.flags]
