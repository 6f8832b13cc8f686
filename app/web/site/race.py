"""The leaders' returns on one chart, beside buy and hold."""

import asyncio

from msgspec import Struct

from app.contract.standings import Row
from app.operations.leaderboard import LeaderboardLine
from app.runtime.league import League
from app.web.site.charts import Chart, line_chart
from app.web.site.equity import began_ms, curves_of

_STYLES = ("first", "second", "third")
_POINTS = 150

RUNNERS = len(_STYLES)


class Race(Struct, frozen=True):
    chart: Chart
    leaders: list[tuple[str, Row]]
    since_ms: int
    hold_pct: float | None


async def race_of(league: League, leaders: list[LeaderboardLine]) -> Race | None:
    if not leaders:
        return None
    curves = await asyncio.gather(*(curves_of(league, line.agent, line.row, _POINTS) for line in leaders))
    eldest, its_curves = min(zip(leaders, curves, strict=True), key=lambda pair: pair[0].agent.joined_ms)
    lines = [(style, each.own) for style, each in zip(_STYLES, curves, strict=False)]
    if (chart := line_chart([("hold", its_curves.hold), *reversed(lines)])) is None:
        return None
    rows = [(style, line.row) for style, line in zip(_STYLES, leaders, strict=False)]
    return Race(chart, rows, began_ms(league, eldest.agent), its_curves.hold[-1][1] if its_curves.hold else None)
