"""Fits an account into a brief: the most needed things first, for as long as there is room."""

from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Context, Decimal
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from app.contract import events as shapes
from app.contract.account import AccountView
from app.contract.alerts import AlertView
from app.contract.brief import Brief, BriefAccount, BriefAlert, BriefEvent, BriefNote, BriefOrder, BriefPosition
from app.contract.events import EventView
from app.contract.journal import NoteView
from app.contract.trading import OrderView, PositionView
from app.engine.codec import encode
from app.engine.money import ONE, plain
from app.engine.times import rfc3339
from app.views.fields import same_fields

# The promise is 6,000 characters. The rest is for `omitted`, and for clients that put spaces into JSON.
_ROOM_BYTES = 5300
_ALL_REASONS_BYTES = 600
_REMINDER_BYTES = 100
_LABEL_BYTES = 40
_LATEST_NOTE_BYTES = 800
_OLDER_NOTE_BYTES = 300
# This many go ahead of the orders, so that a full account still hears its latest news.
_FIRST_NEWS = 3
_SHORT = Context(prec=10)

_Short = TypeVar("_Short", bound=Struct)


def brief_of(
    now_ms: int,
    account: AccountView,
    alerts: Sequence[AlertView],
    events: Sequence[EventView],
    events_unread: int,
    notes: Sequence[NoteView],
) -> Brief:
    """`events` are oldest first, and the other lists newest first."""
    summary = BriefAccount(**same_fields(BriefAccount, account))
    brief = Brief(rfc3339(now_ms), summary, account.notice, [], [], [], [], [], {}, account.head.seq)
    why_bytes = _ALL_REASONS_BYTES // max(2, len(account.positions) + len(account.orders))
    news: list[list[BriefEvent]] = [[], [], []]
    for event in reversed(events):
        news[_rank(event)].append(BriefEvent(event.seq, event.type, event.at, _told(event.data)))
    positions = [_short(BriefPosition, each, why_bytes) for each in account.positions]
    room = _ROOM_BYTES - len(encode(brief))
    if len(encode(positions)) >= room:
        positions = [replace(each, why=None, strategy=None) for each in positions]
    note_bytes = min(_LATEST_NOTE_BYTES, max(_REMINDER_BYTES, (room - len(encode(positions))) // 2))
    memory = [
        BriefNote(note.at, _cut(note.text or "", _OLDER_NOTE_BYTES if number else note_bytes))
        for number, note in enumerate(notes)
    ]
    orders = sorted(account.orders, key=lambda order: order.intent != "entry")
    by_need: list[tuple[str, Iterable[Struct]]] = [
        ("positions", positions),
        ("events", news[0][:_FIRST_NEWS]),
        ("notes", memory[:1]),
        ("orders", (_short(BriefOrder, each, why_bytes) for each in orders)),
        ("events", news[0][_FIRST_NEWS:]),
        ("alerts", (_short(BriefAlert, each, _REMINDER_BYTES) for each in alerts)),
        ("notes", memory[1:]),
        ("events", news[1]),
        ("events", news[2]),
    ]
    omitted = Counter(events=events_unread)
    for name, items in by_need:
        is_full = False
        for item in items:
            size = len(encode(item)) + 1
            if is_full := is_full or size > room:
                omitted[name] += 1
            else:
                getattr(brief, name).append(item)
                room -= size
    brief.events.sort(key=lambda event: event.seq)
    brief.omitted.update(+omitted)
    return brief


def _short(shape: type[_Short], view: PositionView | OrderView | AlertView, why_bytes: int) -> _Short:
    fields: dict[str, Any] = same_fields(shape, view)
    fields["why"] = view.why and _cut(view.why, why_bytes)
    if isinstance(view, PositionView):
        fields["entry_price"], fields["risk"] = _SHORT.plus(view.entry_price), round(view.risk, 2)
        fields["open_r"] = view.open_r and round(view.open_r, 2)
    if not isinstance(view, AlertView):
        fields["strategy"] = view.strategy and _cut(view.strategy, _LABEL_BYTES)
        is_plain = view.target_fractions == (ONE,)
        fields["targets"] = () if is_plain else view.targets
        fields["target_fractions"] = () if is_plain else tuple(round(each, 4) for each in view.target_fractions)
    return shape(**fields)


def _cut(text: str, most_bytes: int) -> str:
    """By its size in JSON, in which a character can take six bytes."""
    kept = text[:most_bytes]
    while (size := len(encode(kept)) - 2) > most_bytes:
        kept = kept[: len(kept) * most_bytes // size]
    return text if kept == text else f"{kept}…"


def _rank(event: EventView) -> int:
    """What happened by itself comes before what the agent did, and funding comes last."""
    match data := event.data:
        case shapes.FundingData():
            return 2
        case shapes.FilledData():
            # A stop is told by the finished trade that follows it.
            return int(data.order.type in ("market", "stop"))
        case shapes.OrderData():
            return int(data.order.cancel_reason in (None, "requested"))
        case shapes.AmendedData():
            return int(data.unwatched is None and not data.breakeven)
        case _:
            return int(isinstance(data, shapes.OpenedData | shapes.OrderAmendedData))


def _told(data: shapes.EventData) -> str:
    match data:
        case shapes.TradeData(trade=trade):
            result = f"{trade.r:+.2f}R, {trade.pnl:+.2f} dollars"
            return f"{_market(trade)} {trade.side} ended by {trade.exit_reason} at {_price(trade.exit_price)}: {result}"
        case shapes.FilledData() | shapes.OrderData() | shapes.OrderAmendedData() | shapes.OrderSplitData():
            order = data.order
            price = order.price if order.fill is None else order.fill.price
            terms = f"{order.type} {order.intent}: {order.side} {plain(order.qty)} at {_price(price)}"
            return f"{_market(order)} {terms}{f' ({order.cancel_reason})' if order.cancel_reason else ''}"
        case shapes.AmendedData():
            cause = " (break-even)" if data.breakeven else " (unwatched in an outage)" if data.unwatched else ""
            return f"{_market(data)} stop {_price(data.stop)}, target {_price(data.target)}{cause}"
        case shapes.AlertData(alert=alert):
            level = f"above {_price(alert.above)}" if alert.above else f"below {_price(alert.below)}"
            reminder = f": {_cut(alert.why, _REMINDER_BYTES)}" if alert.why else ""
            return f"{_market(alert)} went {level}, to {_price(data.price)}{reminder}"
        case shapes.PositionSplitData():
            return f"{_market(data)} split {data.numerator} for {data.denominator}"
        case shapes.FundingData():
            return f"{_market(data)} {'paid' if data.amount > 0 else 'earned'} {plain(abs(data.amount))}"
        case shapes.HaltedData():
            return f"no new risk until {data.halted_until}"
        case shapes.OpenedData():
            return f"capital {plain(data.capital)}"
        case _:
            return ""


def _market(thing: Any) -> str:
    return f"{thing.venue}:{thing.symbol}"


def _price(price: Decimal | None) -> str:
    return "none" if price is None else plain(_SHORT.plus(price))
