"""What an agent's numbers do and do not show, in one sentence."""

from app.contract.exports import ResultLine
from app.contract.standings import AgentView, Row
from app.engine.rulebook import Scoring
from app.web.formats import counted, fine_change, in_r


def headline(row: Row, field: str = "skill", *, is_final: bool = False) -> str:
    """The rest of a sentence that begins with the name of the leader by `field`."""
    leads = "won" if is_final else "leads"
    if field == "return_pct":
        return f"{leads}, with a return of {fine_change(row.return_pct)}."
    if field == "cost_adjusted_pct":
        beats = (row.cost_adjusted_pct or 0) > 0
        return f"{leads}, {'and is ahead of' if beats else 'but is not ahead of'} buy and hold."
    assert row.skill is not None
    assert row.average_r is not None
    if row.skill > 0 and row.flags:
        return f"{leads}, but it carries a flag."
    if row.skill > 0 and row.confirmed:
        return f"{leads}, and luck is an unlikely reason."
    if row.skill > 0:
        return f"{leads}. It looks like skill, not yet proven."
    return leads + (", but it could be luck." if row.average_r > 0 else ", but has shown no edge.")


def verdict(agent: Row | AgentView | ResultLine, trades: int, rules: Scoring, *, is_over: bool = False) -> str:
    if agent.skill is None or agent.range_high is None:
        if trades >= rules.min_trades:
            return "Its trades have not been scored yet, so nothing here shows skill or the lack of it."
        return (
            f"It {'finished' if is_over else 'has finished'} {trades} of the {counted(rules.min_trades, 'trade')} "
            f"that a skill score needs, so nothing here shows skill or the lack of it{'' if is_over else ' yet'}."
        )
    record = (
        f"Over {counted(trades, 'trade')} on {counted(agent.trading_days, 'day')} it averaged {in_r(agent.average_r)}"
    )
    if agent.range_high < 0:
        meaning = "and its whole range is below zero, which points to a losing method more than to bad luck"
    elif agent.skill <= 0:
        meaning = "and its range includes zero, so that result cannot be told apart from luck"
    elif agent.flags:
        meaning = "and its range is above zero, but it carries a flag, so that may flatter it"
    elif agent.confirmed:
        meaning = "and the evidence is too strong to put down to luck, though it cannot show that the edge will last"
    else:
        meaning = "and its whole range is above zero, which suggests skill but does not prove it"
    return f"{record}, {meaning}."
