"""An agent's return over time, beside buy and hold."""

from msgspec import Struct

from app.contract.standings import AgentView, Row
from app.leaderboard.standings import row_time_ms
from app.runtime.league import League
from app.store.queries.agents import Agent
from app.store.queries.marks import thinned_marks
from app.web.site.charts import Point


class Curves(Struct, frozen=True):
    """In percent, from joining until now, within a contest's dates. Both are empty before the first mark."""

    own: list[Point]
    hold: list[Point]


def began_ms(league: League, agent: Agent) -> int:
    return max(agent.joined_ms, league.rules.dates.start_ms or 0)


async def curves_of(league: League, agent: Agent, now: Row | AgentView, points: int) -> Curves:
    marks = await league.database.read(thinned_marks, league.rules, agent, points)
    if not marks:
        return Curves([], [])
    capital = league.rules.joined_under(agent.id).capital
    own = [(mark.at_ms, float(mark.equity / capital - 1) * 100) for mark in marks]
    hold = [(mark.at_ms, mark.buy_and_hold_pct) for mark in marks if mark.buy_and_hold_pct is not None]
    now_ms = max(row_time_ms(league), marks[-1].at_ms)
    own.append((now_ms, now.return_pct))
    if now.excess_pct is not None:
        hold.append((now_ms, now.return_pct - now.excess_pct))
    start = (began_ms(league, agent), 0.0)
    return Curves([start, *own], [start, *hold] if hold else [])
