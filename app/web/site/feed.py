"""The league's latest openings and finished trades, for the front page."""

import asyncio

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from app.contract.trading import TradeView
from app.engine.orders import Position
from app.engine.prices import split_market
from app.engine.times import from_rfc3339
from app.leaderboard.cache import LATEST_OPENINGS, LeaderboardCache
from app.runtime.league import League
from app.store.queries.agents import Agent
from app.store.queries.trades.shown_trades import recent_trades
from app.views.trading import NO_REMARK, remarks_by_digest, trade_view
from app.web.site.pages import HEADERS, Templates
from app.web.site.reuse import Drawings


class FeedItem(Struct, frozen=True):
    """`finished` is None for a position that has just opened."""

    slug: str
    name: str
    id: str
    side: str
    symbol: str
    at_ms: int
    why: str | None
    finished: TradeView | None = None


async def feed_list(league: League, request: Request) -> Response:
    async def draw() -> bytes:
        return league.singleton(Templates).render("recent.html", recent=await latest_trades(league))

    return HTMLResponse(
        await league.singleton(Drawings).get("recent", draw), headers=HEADERS | {"x-robots-tag": "noindex"}
    )


async def latest_trades(league: League) -> list[FeedItem]:
    """Newest first."""
    table = await league.singleton(LeaderboardCache).table()
    items = await asyncio.gather(*(_opening(league, *each) for each in table.latest_openings))
    # A large league's table can be seconds old, so a finished trade takes the place of its opening.
    by_id = {item.id: item for item in items}
    for each in await league.database.read(recent_trades, LATEST_OPENINGS):
        trade = trade_view(each.trade, each.remarks)
        at_ms, why = from_rfc3339(trade.closed_at), trade.why or trade.exit_why
        by_id[trade.id] = FeedItem(each.slug, each.name, trade.id, trade.side, trade.symbol, at_ms, why, trade)
    return sorted(by_id.values(), key=lambda item: -item.at_ms)[:LATEST_OPENINGS]


async def _opening(league: League, agent: Agent, position: Position) -> FeedItem:
    remark = (await remarks_by_digest(league, agent.id, [position.remark])).get(position.remark, NO_REMARK)
    why = None if remark.withheld else remark.why
    symbol = split_market(position.market)[1]
    return FeedItem(agent.slug, agent.name, position.id, position.side, symbol, position.opened_ms, why)
