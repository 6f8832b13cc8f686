"""/agents/{slug}/trades/{id}: one trade or open position, from its entry on."""

import asyncio
from decimal import Decimal
from functools import partial

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from app.contract.markets import MOST_CANDLES
from app.contract.trading import PositionView
from app.engine.orders import seq_of
from app.engine.prices import Bar
from app.engine.refusal import Refusal
from app.engine.times import INTERVALS_MS
from app.leaderboard.reviews import excursions
from app.operations.account import position_views, stored_account
from app.runtime.league import League
from app.store.queries.agents import Agent
from app.store.queries.trades.trade_story import decisions_by_id, trade_entries
from app.venues.source import SourceError
from app.views.trading import NO_REMARK, order_view, remarks_by_digest, trade_view
from app.web.site.agents.common import agent_path, drawn_once, named_agent
from app.web.site.agents.decisions import ShownDecision, decision_number
from app.web.site.agents.order_changes import changes_of
from app.web.site.agents.trade_chart import chart_span, trade_chart
from app.web.site.agents.trade_steps import Step, steps_of
from app.web.site.pages import draw_page, send_page

# A decision can carry 64 KiB of text. The steps link to the others.
_DECISIONS_SHOWN = 3
_CHANGES_SHOWN = 100
_CANDLES_WAIT_S = 2


async def trade_page(league: League, request: Request) -> Response:
    agent, trade_id = await named_agent(league, request), request.path_params["id"]
    if (opened_seq := seq_of("pos", agent.id, trade_id)) is None:
        raise HTTPException(404)
    draw = partial(_draw, league, request, agent, trade_id, opened_seq)
    return send_page(request, "trade", await drawn_once(league, request, agent, trade_id, draw))


async def _draw(league: League, request: Request, agent: Agent, trade_id: str, opened_seq: int) -> bytes:
    read, stored = league.database.read, await stored_account(league, agent.id)
    found = await read(trade_entries, agent.id, trade_id, opened_seq, stored.head.seq)
    position = next((each for each in await position_views(league, stored.account) if each.id == trade_id), None)
    steps = steps_of(found.entries)
    remarks = await remarks_by_digest(league, agent.id, {step.remark for step in steps})
    reach = await excursions(league, agent.id, [found.finished] if found.finished else [])
    trade = position if found.finished is None else trade_view(found.finished, remarks, reach.get(trade_id))
    if trade is None:
        raise HTTPException(404)

    now_ms = league.clock.now_ms()
    ended_ms = now_ms if found.finished is None else found.finished.closed_ms
    interval, start_ms, end_ms = chart_span(steps[0].at_ms, ended_ms, now_ms)
    bars = await _candles(league, f"{trade.venue}:{trade.symbol}", interval, start_ms, end_ms)

    said = [remarks.get(step.remark, NO_REMARK) for step in steps]
    named = sorted({number for remark in said if (number := decision_number(remark.decision_id))})
    decisions = [ShownDecision.of(each) for each in await read(decisions_by_id, agent.id, named)]
    entry = steps[0].order
    assert entry is not None
    changes = await changes_of(league, agent.id, [entry], opened_seq, _CHANGES_SHOWN)
    return draw_page(
        league,
        request,
        "trade",
        agent=agent,
        agent_path=agent_path(request, agent.slug),
        trade=trade,
        is_open=position is not None,
        steps=list(zip(steps, said, strict=True)),
        is_whole=found.is_whole,
        chart=trade_chart(steps, bars, ended_ms, _last_stop(steps, position)),
        has_trailed=any(step.position.plan.trail for step in steps),
        first_order=order_view(entry, remarks, public=True),
        entry_changes=changes.get(entry.id, ()),
        is_risk_declared=entry.max_risk is not None and entry.max_risk >= trade.risk,
        candle_ms=INTERVALS_MS[interval] if bars else None,
        decisions=decisions[:_DECISIONS_SHOWN],
        decision_ids={each.line.id for each in decisions},
    )


def _last_stop(steps: list[Step], position: PositionView | None) -> Decimal:
    """Only the open position and the stop's own fill say how far a trail has got."""
    last = steps[-1]
    if position is not None:
        return position.stop
    return last.order.price if last.order and last.order.type == "stop" and last.order.price else last.position.stop


async def _candles(league: League, market: str, interval: str, start_ms: int, end_ms: int) -> list[Bar]:
    """From the league's history or else, within one share of its rate limit for the whole site, from the venue."""
    count = min(MOST_CANDLES, (end_ms - start_ms) // INTERVALS_MS[interval] + 1)
    try:
        async with asyncio.timeout(_CANDLES_WAIT_S):
            bars = await league.market_data.candles(market, interval, count, "site", end_ms)
    except (SourceError, Refusal, TimeoutError):
        return []
    return [bar for bar in bars if bar.start_ms >= start_ms]
