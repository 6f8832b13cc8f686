"""A comparison's findings as tables of text, and as one HTML file that needs nothing else."""

from typing import NamedTuple

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined

from agents_house.practice.comparison import Findings
from agents_house.practice.summary import AgentSummary, PairSummary
from app.engine.codec import encode
from app.scoring.paired import Estimate


class Table(NamedTuple):
    title: str
    columns: tuple[str, ...]
    rows: list[tuple[str, ...]]


def headline(findings: Findings) -> str:
    days = f"{findings.days} day{'s' * (findings.days > 1)}"
    prices = " and ".join(findings.prices) or findings.source
    return (
        f"{len(findings.episodes)} {'masked ' * findings.masked}episodes of {days} on {prices}. "
        f"Rulebook {findings.rulebook.edition}, seed {findings.seed}, Skill League {findings.release}."
    )


def agents_table(findings: Findings) -> Table:
    columns = "agent", "episodes", "trades", "average R", "return, %", "cost", "calls", "failed", "unreadable"
    title = f"Each agent, with {1 - findings.level:.0%} ranges. Return is the mean of an episode"
    return Table(title, columns, [_agent_row(agent) for agent in findings.agents])


def pairs_table(findings: Findings) -> Table:
    title = f"Each pair's difference in return. The ranges hold all at once {1 - findings.level:.0%} of the time"
    columns = "first", "second", "episodes", "first less second, %", "verdict"
    return Table(title, columns, [_pair_row(pair) for pair in findings.pairs])


def html_report(findings: Findings) -> str:
    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    figures = (abs(figure or 0) for each in findings.pairs for figure in (each.low, each.difference, each.high))
    return templates.get_template("report.html").render(
        findings=findings,
        headline=headline(findings),
        agents=agents_table(findings),
        pairs=pairs_table(findings),
        widest=max(figures, default=0) or 1,
        as_json=lambda value: msgspec.json.format(encode(value)).decode(),
    )


def _agent_row(agent: AgentSummary) -> tuple[str, ...]:
    counts = agent.model_calls, agent.failed_calls, agent.unreadable_calls
    figures = _ranged(agent.average_r), _ranged(agent.return_pct), f"${agent.cost:,.2f}"
    return agent.name, str(agent.episodes), str(agent.trades), *figures, *map(str, counts)


def _pair_row(pair: PairSummary) -> tuple[str, ...]:
    difference = None if pair.difference is None else Estimate(pair.difference, pair.low, pair.high)
    return pair.first, pair.second, str(pair.episodes), _ranged(difference), pair.says


def _ranged(found: Estimate | None) -> str:
    if found is None:
        return "none"
    return f"{found.mean:+.2f}" + ("" if found.low is None else f" ({found.low:+.2f} to {found.high:+.2f})")
