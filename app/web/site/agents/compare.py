"""/compare?agents=A,B: up to four agents on shared axes, and whether they can be told apart."""

import asyncio
from itertools import combinations

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from app.contract.standings import AgentView
from app.operations.agent_record import agent_view
from app.runtime.league import League
from app.scoring.paired import FEWEST_PERIODS, LEVEL, Comparison, compare_paired
from app.store.queries.agent_queries import trade_counts
from app.store.queries.agents import Agent
from app.store.queries.trades.shown_trades import daily_average_r
from app.web.site.agents.common import find_agent
from app.web.site.charts import line_chart
from app.web.site.equity import Curves, curves_of
from app.web.site.pages import draw_page, send_page
from app.web.site.scales import range_scale

_STYLES = ("first", "second", "third", "fourth")
_POINTS = 200
_TRADES_COMPARED = 5000
_LONGEST_SLUG = 60


class Rival(Struct, frozen=True):
    style: str
    record: AgentView
    trade_count: int
    curves: Curves
    daily_r: dict[int, float]


class Pair(Struct, frozen=True):
    first: AgentView
    second: AgentView
    comparison: Comparison


async def compare_page(league: League, request: Request) -> Response:
    written = ",".join(request.query_params.getlist("agents")).replace(",", " ").lower().split()
    slugs = list(dict.fromkeys(slug[:_LONGEST_SLUG] for slug in written))
    found = {slug: await find_agent(league, slug) for slug in slugs[: len(_STYLES)]}
    agents = [agent for agent in found.values() if agent is not None]
    rivals = await asyncio.gather(*(_rival(league, *each) for each in zip(agents, _STYLES, strict=False)))
    pairs = list(combinations(rivals, 2))
    drawn = draw_page(
        league,
        request,
        "compare",
        rivals=rivals,
        unknown=[slug for slug, agent in found.items() if agent is None],
        left_out=len(slugs) - len(found),
        most=len(_STYLES),
        chart=line_chart([(each.style, each.curves.own) for each in reversed(rivals)]),
        scale=range_scale(end for each in rivals for end in (each.record.skill, each.record.range_high)),
        pairs=[_pair(first, second, len(pairs)) for first, second in pairs],
        level=LEVEL,
        fewest_days=FEWEST_PERIODS,
        trades_compared=_TRADES_COMPARED,
    )
    return send_page(request, "compare", drawn, 404 if slugs and not agents else 200)


async def _rival(league: League, agent: Agent, style: str) -> Rival:
    read, record = league.database.read, await agent_view(league, agent, recent_trades=0)
    return Rival(
        style,
        record,
        (await read(trade_counts, [agent.id])).get(agent.id, 0),
        await curves_of(league, agent, record, _POINTS),
        await read(daily_average_r, agent.id, _TRADES_COMPARED),
    )


def _pair(first: Rival, second: Rival, pairs: int) -> Pair:
    """Only days on which both finished a trade count, so that both met the same prices."""
    days = sorted(first.daily_r.keys() & second.daily_r.keys())
    comparison = compare_paired(
        [first.daily_r[day] for day in days], [second.daily_r[day] for day in days], pairs=pairs
    )
    return Pair(first.record, second.record, comparison)
