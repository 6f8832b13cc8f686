"""The engine's values as the API shows them."""

import asyncio
from collections.abc import Iterable, Mapping
from decimal import Decimal
from types import MappingProxyType
from typing import TypeVar

from msgspec.structs import replace

from app.contract.alerts import AlertView
from app.contract.replies import HeadView, time_or_none
from app.contract.trading import FillView, OrderView, PlanFields, PositionView, TradeView
from app.engine.fills import loss_at_stop
from app.engine.money import cash
from app.engine.orders import Alert, Fill, Order, Position, Trade
from app.engine.plans import NO_PLAN, Plan, open_targets
from app.engine.prices import split_market
from app.engine.rulebook import Rulebook
from app.engine.times import rfc3339
from app.review.facts import TradeFacts
from app.runtime.league import League
from app.store.db.batched_lookup import BatchedLookup
from app.store.idempotency import AgentKey, Remark, find_remarks
from app.store.ledger import Head

# One agent's remarks, by digest.
Remarks = Mapping[str | None, Remark]

_Planned = TypeVar("_Planned", bound=PlanFields)

NO_REMARK = Remark("", "")
_NO_REMARKS: Remarks = MappingProxyType({})


async def remarks_for(
    league: League, agent: int, things: Iterable[Order | Position | Trade | Alert], *, for_command: bool = False
) -> dict[str | None, Remark]:
    digests: set[str | None] = set()
    for thing in things:
        digests.update((thing.remark, thing.exit_remark) if isinstance(thing, Trade) else (thing.remark,))
    return await remarks_by_digest(league, agent, digests, for_command=for_command)


async def remarks_by_digest(
    league: League, agent: int, digests: Iterable[str | None], *, for_command: bool = False
) -> dict[str | None, Remark]:
    lookup = league.singleton(_remarks_for_commands if for_command else _remarks)
    asked = [lookup.get((agent, digest)) for digest in digests if digest is not None]
    found = await asyncio.gather(*asked) if len(asked) > 1 else [await each for each in asked]
    return {remark.digest: remark for remark in found if remark is not None}


def _remarks(league: League) -> BatchedLookup[AgentKey, Remark]:
    return BatchedLookup(league.database.read_raw, find_remarks)


def _remarks_for_commands(league: League) -> BatchedLookup[AgentKey, Remark]:
    return BatchedLookup(league.database.order_path.read_raw, find_remarks)


def head_view(head: Head) -> HeadView:
    return HeadView(head.seq, head.hash)


def order_view(order: Order, remarks: Remarks, *, public: bool = False) -> OrderView:
    venue, symbol = split_market(order.market)
    remark = remarks.get(order.remark, NO_REMARK)
    view = OrderView(
        id=order.id,
        client_order_id=None if public else remark.client_order_id,
        venue=venue,
        symbol=symbol,
        side=order.side,
        type=order.type,
        intent=order.intent,
        qty=order.qty,
        price=order.price,
        stop=order.stop,
        target=order.target,
        status=order.status,
        cancel_reason=order.cancel_reason,
        fill=None if order.fill is None else _fill_view(order.fill),
        position_id=order.position_id,
        placed_at=rfc3339(order.placed_ms),
        expires_at=time_or_none(order.expires_ms),
        why=_why(remark),
        why_withheld=remark.withheld is not None,
        strategy=remark.strategy,
        oco=order.oco,
    )
    return with_plan(view, order.target, order.plan)


def position_view(
    position: Position, mid: Decimal | None, rules: Rulebook, remarks: Remarks = _NO_REMARKS
) -> PositionView:
    venue, symbol = split_market(position.market)
    remark, plan = remarks.get(position.remark, NO_REMARK), position.plan
    open_pnl = cash(position.profit_at(mid or position.entry_price, position.qty))
    view = PositionView(
        id=position.id,
        venue=venue,
        symbol=symbol,
        side=position.side,
        qty=position.qty,
        entry_price=position.entry_price,
        stop=position.stop,
        target=position.target,
        risk=position.risk,
        loss_at_stop=loss_at_stop(position, rules.trade_costs(position)),
        open_pnl=open_pnl,
        realised_pnl=position.realised,
        fees=position.fees,
        funding=position.funding,
        opened_at=rfc3339(position.opened_ms),
        unwatched=position.unwatched,
        mark=mid,
        open_r=float(open_pnl / position.risk),
        trail_best=plan.trail.best if plan.trail else None,
        closes_at=rfc3339(position.opened_ms + plan.max_hold_ms) if plan.max_hold_ms else None,
        why=_why(remark),
        why_withheld=remark.withheld is not None,
        strategy=remark.strategy,
    )
    return with_plan(view, position.target, plan)


def with_plan(view: _Planned, target: Decimal | None, plan: Plan) -> _Planned:
    if target is None and plan is NO_PLAN:
        return view
    targets, trail, hold_ms = open_targets(target, plan), plan.trail, plan.max_hold_ms
    return replace(
        view,
        targets=tuple(each.price for each in targets),
        target_fractions=tuple(each.fraction for each in targets),
        target_qtys=tuple(each.qty for each in targets),
        breakeven_at=plan.breakeven_at,
        trail_pct=trail.pct if trail else None,
        trail_from=trail.start if trail else None,
        max_hold=hold_ms and (hold_ms / 1000 if hold_ms % 1000 else hold_ms // 1000),
    )


def alert_view(alert: Alert, remarks: Remarks) -> AlertView:
    """Only its agent sees it, so its reminder is never withheld."""
    venue, symbol = split_market(alert.market)
    above, below = (alert.price, None) if alert.when == "above" else (None, alert.price)
    why = remarks.get(alert.remark, NO_REMARK).why
    return AlertView(alert.id, venue, symbol, above, below, rfc3339(alert.set_ms), why)


def trade_view(trade: Trade, remarks: Remarks, facts: TradeFacts | None = None) -> TradeView:
    venue, symbol = split_market(trade.market)
    opening, closing = remarks.get(trade.remark, NO_REMARK), remarks.get(trade.exit_remark, NO_REMARK)
    return TradeView(
        id=trade.id,
        venue=venue,
        symbol=symbol,
        side=trade.side,
        qty=trade.qty,
        entry_price=trade.entry_price,
        exit_price=trade.exit_price,
        pnl=trade.pnl,
        fees=trade.fees,
        funding=trade.funding,
        risk=trade.risk,
        r=float(trade.r),
        exit_reason=trade.exit_reason,
        recovered=trade.recovered,
        opened_at=rfc3339(trade.opened_ms),
        closed_at=rfc3339(trade.closed_ms),
        why=_why(opening),
        why_withheld=opening.withheld is not None,
        exit_why=_why(closing),
        strategy=opening.strategy or closing.strategy,
        decision_id=opening.decision_id or closing.decision_id,
        rulebook=trade.rulebook,
        unwatched=trade.unwatched,
        mfe_r=None if facts is None else facts.mfe_r,
        mae_r=None if facts is None else facts.mae_r,
    )


def _why(remark: Remark) -> str | None:
    return remark.why if remark.withheld is None else None


def _fill_view(fill: Fill) -> FillView:
    return FillView(
        fill.price,
        fill.fee,
        fill.liquidity,
        rfc3339(fill.at_ms),
        fill.bid,
        fill.ask,
        fill.basis,
        fill.recovered,
        fill.best,
        fill.depth,
        fill.levels,
    )
