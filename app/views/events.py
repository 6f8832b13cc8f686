"""Ledger entries in the API's own shapes."""

from collections.abc import Iterator
from typing import Any, assert_never

from msgspec.structs import astuple

from app.contract import events as shapes
from app.contract.events import EventData, EventView
from app.engine import events
from app.engine.prices import split_market
from app.engine.times import rfc3339
from app.runtime.league import League
from app.store.ledger import entries_after
from app.views.fields import same_fields
from app.views.trading import NO_REMARK, Remarks, alert_view, order_view, remarks_by_digest, trade_view, with_plan


async def events_after(league: League, agent: int, seq: int, limit: int) -> list[EventView]:
    entries = await league.database.read(entries_after, agent, seq, limit)
    remarks = await remarks_by_digest(league, agent, {digest for entry in entries for digest in _digests(entry.event)})
    return [event_view(entry, remarks) for entry in entries]


def event_view(entry: events.LedgerEntry, remarks: Remarks) -> EventView:
    return EventView(
        entry.seq, events.EVENT_NAMES[type(entry.event)], rfc3339(entry.at_ms), _data(entry.event, remarks)
    )


def _digests(event: events.Event) -> Iterator[str | None]:
    match event:
        case events.OrderWaiting() | events.OrderFilled() | events.OrderCancelled() | events.OrderSplit():
            yield event.order.remark
        case events.PositionAmended():
            yield event.remark
        case events.OrderAmended():
            yield from (event.order.remark, event.remark)
        case events.AlertTriggered():
            yield event.alert.remark
        case events.TradeFinished(trade=trade):
            yield from (trade.remark, trade.exit_remark)


def _data(event: events.Event, remarks: Remarks) -> EventData:
    match event:
        case events.AccountOpened():
            return shapes.OpenedData(event.capital, event.rulebook, event.prices, event.practice)
        case events.OrderWaiting() | events.OrderCancelled():
            return shapes.OrderData(order_view(event.order, remarks))
        case events.OrderAmended():
            return shapes.OrderAmendedData(order_view(event.order, remarks), **_texts(event.remark, remarks))
        case events.OrderFilled():
            return shapes.FilledData(order_view(event.order, remarks), event.risk, event.profit)
        case events.PositionAmended():
            return with_plan(_amended(event, remarks), event.target, event.plan)
        case events.PositionSplit():
            venue, symbol = split_market(event.market)
            split = shapes.PositionSplitData(**same_fields(shapes.PositionSplitData, event), venue=venue, symbol=symbol)
            return with_plan(split, event.target, event.plan)
        case events.OrderSplit():
            return shapes.OrderSplitData(order_view(event.order, remarks), event.numerator, event.denominator)
        case events.TradeFinished():
            return shapes.TradeData(trade_view(event.trade, remarks))
        case events.FundingBooked():
            venue, symbol = split_market(event.market)
            return shapes.FundingData(
                **same_fields(shapes.FundingData, event),
                venue=venue,
                symbol=symbol,
                settled_at=rfc3339(event.settled_ms),
            )
        case events.AlertTriggered():
            return shapes.AlertData(alert_view(event.alert, remarks), event.price, event.recovered)
        case events.AccountHalted():
            return shapes.HaltedData(event.equity, event.midnight_equity, rfc3339(event.until_ms))
        case events.AccountBust():
            return shapes.BustData(event.equity)
        case events.AccountFrozen():
            return shapes.FrozenData(event.retired)
        case events.AccountResumed():
            return shapes.NoData()
        case _:
            assert_never(event)


def _amended(event: events.PositionAmended, remarks: Remarks) -> shapes.AmendedData:
    venue, symbol = split_market(event.market)
    return shapes.AmendedData(
        **same_fields(shapes.AmendedData, event, but=("unwatched", "breakeven")),
        **_texts(event.remark, remarks),
        venue=venue,
        symbol=symbol,
        unwatched=None if (span := event.unwatched) is None else shapes.SpanView(*map(rfc3339, astuple(span))),
        breakeven=event.breakeven is not None,
    )


def _texts(digest: str | None, remarks: Remarks) -> dict[str, Any]:
    remark = remarks.get(digest, NO_REMARK)
    withheld = remark.withheld is not None
    return {
        "client_order_id": remark.client_order_id,
        "why": None if withheld else remark.why,
        "why_withheld": withheld,
    }
