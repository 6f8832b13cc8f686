"""What an agent's numbers do and do not show, in one sentence."""

from collections.abc import Sequence

from msgspec import Struct

from app.contract.exports import ResultLine
from app.contract.standings import AgentView, Row
from app.engine.rulebook import Rulebook, Scoring
from app.operations.leaderboard import LeaderboardLine
from app.web.formats import counted, fine_change, in_r, signed
from app.web.terms import Terms

_MOST_PLACES = 10


class Lead(Struct, frozen=True):
    """The agent in the headline. `first` is the board's first, if a flag kept it out of the headline."""

    row: Row
    headline: str
    verdict: str
    tie: str | None
    first: Row | None


def lead_of(
    rules: Rulebook,
    terms: Terms,
    best: Sequence[LeaderboardLine],
    table: Sequence[LeaderboardLine],
    *,
    is_final: bool,
    in_group: bool,
) -> Lead | None:
    """`best` are the first who may have the headline, and `table` begins with the board's first."""
    if not best:
        return None
    row, scored, first = best[0].row, best[0].scored_trades, table[0].row
    return Lead(
        row,
        headline(row, terms.figure.field, is_final=is_final, is_first=row.slug == first.slug, in_group=in_group),
        verdict(row, row.trades, rules.scoring, scored=scored, is_over=is_final),
        tie_break([line.row for line in best], terms),
        None if row.slug == first.slug else first,
    )


def tie_break(ranked: Sequence[Row | ResultLine], terms: Terms) -> str | None:
    """What put the first ahead, if the second has the same figure."""
    field = terms.figure.field
    if len(ranked) < 2 or getattr(ranked[0], field) != getattr(ranked[1], field):
        return None
    if terms.by_skill and ranked[0].trades != ranked[1].trades:
        return "it finished more trades"
    return "it joined first"


def told_apart(first: float, second: float, unit: str) -> tuple[str, str]:
    """Two figures, with enough places to show that they differ."""
    places = next((n for n in range(2, _MOST_PLACES) if round(first, n) != round(second, n)), 2)
    return signed(first, places, unit), signed(second, places, unit)


def headline(
    row: Row, field: str = "skill", *, is_final: bool = False, is_first: bool = True, in_group: bool = False
) -> str:
    """The rest of a sentence that begins with the name of the leader by `field`."""
    if in_group:
        leads = (
            "came first in its group"
            if is_final
            else "leads its group"
            if is_first
            else "is its group’s best with no flag"
        )
    else:
        leads = "won" if is_final else "leads" if is_first else "is the best with no flag"
    if field == "return_pct":
        return f"{leads}, with a return of {fine_change(row.return_pct)}."
    if field == "cost_adjusted_pct":
        beats = (row.cost_adjusted_pct or 0) > 0
        return f"{leads}, {'and is ahead of' if beats else 'but is not ahead of'} buy and hold."
    assert row.skill is not None
    assert row.average_r is not None
    if row.skill > 0 and (warning := _warning(row)):
        return f"{leads}, but it carries {warning}."
    if row.skill > 0 and row.confirmed:
        return f"{leads}, and luck is an unlikely reason."
    if row.skill > 0:
        return f"{leads}. It looks like skill, not yet proven."
    return leads + (", but it could be luck." if row.average_r > 0 else ", but has shown no edge.")


def verdict(
    agent: Row | AgentView | ResultLine,
    trades: int,
    rules: Scoring,
    *,
    scored: int | None = None,
    is_over: bool = False,
) -> str:
    """`trades` is the count now, and `scored` the count behind the agent's range, where that is an earlier one."""
    if agent.skill is None or agent.range_high is None:
        if trades >= rules.min_trades:
            return "Its trades have not been scored yet, so nothing here shows skill or the lack of it."
        return (
            f"It {'finished' if is_over else 'has finished'} {trades} of the {counted(rules.min_trades, 'trade')} "
            f"that a skill score needs, so nothing here shows skill or the lack of it{'' if is_over else ' yet'}."
        )
    scored = trades if scored is None else scored
    record = (
        f"{'Over' if scored == trades else 'At the last scoring, over'} {counted(scored, 'trade')} on "
        f"{counted(agent.trading_days, 'day')} it averaged {in_r(agent.average_r)}"
    )
    if agent.range_high < 0:
        meaning = "and its whole range is below zero, which points to a losing method more than to bad luck"
    elif agent.skill <= 0:
        meaning = "and its range includes zero, so that result cannot be told apart from luck"
    elif warning := _warning(agent):
        meaning = f"and its range is above zero, but it carries {warning}, so that may flatter it"
    elif agent.confirmed:
        meaning = "and the evidence is too strong to put down to luck, though it cannot show that the edge will last"
    else:
        meaning = "and its whole range is above zero, which suggests skill but does not prove it"
    since = f" It has finished {trades - scored:,} more since." if trades > scored else ""
    return f"{record}, {meaning}.{since}"


def _warning(agent: Row | AgentView | ResultLine) -> str | None:
    return "a flag" if agent.flags else "a caution" if agent.cautions else None
