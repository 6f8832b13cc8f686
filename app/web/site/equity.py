"""An agent's return over time, beside buy and hold."""

from msgspec import Struct

from app.contract.standings import AgentView, Row
from app.operations.league import League
from app.store.agents import Agent
from app.store.marks import thinned_marks
from app.web.site.charts import Point


class Curves(Struct, frozen=True):
    """In percent, from joining until now. Both are empty before the first mark."""

    own: list[Point]
    hold: list[Point]


async def curves_of(league: League, agent: Agent, now: Row | AgentView, points: int) -> Curves:
    marks = await league.database.read(thinned_marks, league.rules, agent, points)
    if not marks:
        return Curves([], [])
    own = [(mark.at_ms, float(mark.equity / league.rules.capital - 1) * 100) for mark in marks]
    hold = [(mark.at_ms, mark.buy_and_hold_pct) for mark in marks if mark.buy_and_hold_pct is not None]
    now_ms = max(league.clock.now_ms(), marks[-1].at_ms)
    own.append((now_ms, now.return_pct))
    if now.excess_pct is not None:
        hold.append((now_ms, now.return_pct - now.excess_pct))
    start = (agent.joined_ms, 0.0)
    return Curves([start, *own], [start, *hold] if hold else [])
