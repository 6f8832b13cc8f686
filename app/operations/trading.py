"""The trading commands."""

from typing import TypeVar

from msgspec.structs import asdict, replace

from app.access.call import Call
from app.contract.commands import add_command, amend_command, amend_order_command, close_command, enter_command
from app.contract.trading import (
    AddToPosition,
    AmendOrder,
    AmendPosition,
    CancelOrder,
    CloseAll,
    CloseAllReply,
    ClosePosition,
    CommandReply,
    LeftView,
    PlaceOrder,
    PricedInput,
    TradingInput,
)
from app.engine import commands
from app.engine.commands import Add, Amend, Cancel, Close, Outcome, TradingCommand
from app.engine.prices import split_market
from app.engine.refusal import Code, Refusal
from app.market.coins import coin_of
from app.operations.naming import is_a_position_id, order_not_waiting, position_id_of, position_not_open
from app.operations.operation import operation
from app.operations.sending import Sent, client_order_id_of, send
from app.operations.trading_notices import notices_of_left, surprises
from app.runtime.symbols import Symbols
from app.snapshots.snapshot_cache import SnapshotCache
from app.store.idempotency import client_id_digest, find_receipts
from app.views.trading import head_view, order_view, position_view, trade_view

_Reply = TypeVar("_Reply", CommandReply, CloseAllReply)


@operation("POST", "/api/orders", status=201)
async def place_order(call: Call, given: PlaceOrder) -> CommandReply:
    """Open a trade with paper money. Give symbol, side, a stop, and exactly one size: risk (dollars lost at the stop),
    risk_pct, qty, notional or equity_pct. With no price it fills at the market, with fees and slippage. With a price it
    waits, and position is null. Its targets, break-even, trail and max_hold run while you are away.

    You may hold one position or waiting entry in each market. Try dry_run first if you are unsure."""
    market: str | None
    try:
        market = call.league.singleton(Symbols).resolve(given.venue, given.symbol).market
    except Refusal:
        if (market := await _market_of_original(call, given)) is None:
            raise
    if given.dry_run:
        call.status = 200
    return await _trade(call, given, enter_command(given, market))


@operation("DELETE", "/api/orders/{order_id}", allowance="exit", destructive=True)
async def cancel_order(call: Call, given: CancelOrder) -> CommandReply:
    """Cancel a waiting entry or add."""
    return await _trade(call, given, Cancel(given.order_id.lower(), dry_run=given.dry_run))


@operation("PATCH", "/api/orders/{order_id}", destructive=True)
async def amend_order(call: Call, given: AmendOrder) -> CommandReply:
    """Change a waiting order. What you do not name stays, and a refusal leaves it as it was.

    It keeps its id, and is checked as a new order: at a price that the market has reached, it fills at once."""
    return await _trade(call, given, amend_order_command(given, given.order_id.lower()))


@operation("PATCH", "/api/positions/{position_id}", allowance="tighten", destructive=True)
async def amend_position(call: Call, given: AmendPosition) -> CommandReply:
    """Change a position's stop, targets or plan. What you do not name stays. A stop can always be tightened, and
    widened only within the trade's risk."""
    return await _trade(call, given, amend_command(given, given.position_id.lower()))


@operation("POST", "/api/positions/{position_id}/add")
async def add_to_position(call: Call, given: AddToPosition) -> CommandReply:
    """Add to a position, at the market or waiting at a price. The loss at stop must stay within the trade's risk, so
    declare max_risk on the entry or tighten the stop.

    Up to 4 adds can wait. They count as filled, and are cancelled when the trade ends."""
    return await _trade(call, given, add_command(given, given.position_id.lower()))


@operation("POST", "/api/positions/{position_id}/close", allowance="exit", destructive=True)
async def close_position(call: Call, given: ClosePosition) -> CommandReply:
    """Close a position at the market: all of it, or the qty or fraction that you give. Once it is flat the reply has
    the finished trade, with its R."""
    return await _trade(call, given, close_command(given, given.position_id.lower()))


@operation("POST", "/api/close_all", allowance="exit", destructive=True)
async def close_all(call: Call, given: CloseAll) -> CloseAllReply:
    """Cancel every waiting order and close every position. `left` names what a stale market kept open."""
    sent = await _send(call, given, commands.CloseAll(dry_run=given.dry_run))
    closed = sent.receipt.outcome.closed_all
    assert closed is not None
    sent.notices += notices_of_left([each.code for each in closed.left])
    reply = CloseAllReply(
        trades=[trade_view(trade, sent.remarks) for trade in closed.trades],
        cancelled=[order_view(order, sent.remarks) for order in closed.cancelled],
        left=[LeftView(each.id, *split_market(each.market), each.code.value, each.message) for each in closed.left],
        head=head_view(sent.receipt.head),
        replayed=sent.receipt.replayed,
        dry_run=given.dry_run,
        notice=sent.notice,
    )
    return _with_preview(reply, sent.receipt.outcome)


async def _market_of_original(call: Call, given: PlaceOrder) -> str | None:
    """The market of the order that this one retries. A retry must succeed even if that is no longer listed."""
    if (client_order_id := client_order_id_of(call, given.client_order_id)) is None:
        return None
    key = (call.agent.id, client_id_digest(client_order_id))
    receipt = (await call.league.database.order_path.read_raw(find_receipts, [key])).get(key)
    order = None if receipt is None else receipt.outcome.order
    if order is None:
        return None
    venue, symbol = split_market(order.market)
    written_venue, written = call.league.singleton(Symbols).split(given.venue, given.symbol)
    is_same = coin_of(symbol) == coin_of(written) and (written_venue or venue).lower() == venue
    return order.market if is_same else None


async def _trade(call: Call, given: TradingInput, command: TradingCommand) -> CommandReply:
    resolved = {}
    if isinstance(command, (Add, Amend, Close)) and not is_a_position_id(command.position_id):
        resolved["position_id"] = await position_id_of(call, command.position_id)
    try:
        sent = await _send(call, given, command, **resolved)
    except Refusal as refusal:
        if refusal.code == Code.POSITION_CLOSED and isinstance(command, Add | Amend | Close):
            raise await position_not_open(call, resolved.get("position_id", command.position_id)) from None
        if refusal.code == Code.ORDER_NOT_WAITING and isinstance(command, Cancel | commands.AmendOrder):
            raise await order_not_waiting(call, command.order_id) from None
        raise
    outcome, remarks = sent.receipt.outcome, sent.remarks
    order, position, trade = outcome.order, outcome.position, outcome.trade
    sent.notices += surprises(call.league, given, command, outcome)
    reply = CommandReply(
        order=None if order is None else order_view(order, remarks),
        position=None if position is None else position_view(position, outcome.mid, call.league.rules, remarks),
        trade=None if trade is None else trade_view(trade, remarks),
        head=head_view(sent.receipt.head),
        replayed=sent.receipt.replayed,
        dry_run=given.dry_run,
        notice=sent.notice,
    )
    return _with_preview(reply, sent.receipt.outcome)


async def _send(call: Call, given: TradingInput, command: TradingCommand | commands.CloseAll, **resolved: str) -> Sent:
    if isinstance(given, PricedInput) and given.snapshot_id is not None and call.league.rules.fills.price == "cycle":
        named = await call.league.singleton(SnapshotCache).by_id(given.snapshot_id, "snapshot_id", for_command=True)
        command = replace(command, cycle_ms=named.cycle_ms)
    return await send(call, command, given.client_order_id, given.why, given.strategy, given.decision_id, **resolved)


def _with_preview(reply: _Reply, outcome: Outcome) -> _Reply:
    return reply if outcome.preview is None else replace(reply, **asdict(outcome.preview))
