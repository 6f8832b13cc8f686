"""The five trading commands."""

import math
from decimal import Decimal
from typing import Literal, TypeVar

from msgspec.structs import replace

from app.access.call import Call
from app.contract.errors import TooLate
from app.contract.fields import shown
from app.contract.inputs import invalid
from app.contract.trading import (
    AddToPosition,
    AmendPosition,
    CancelOrder,
    ClosePosition,
    CommandReply,
    PlaceOrder,
    PricedInput,
    TradingInput,
)
from app.engine.codec import encode
from app.engine.commands import Add, Amend, Cancel, Close, Enter, SizeUnit, TradingCommand
from app.engine.orders import seq_of
from app.engine.prices import split_market
from app.engine.refusal import Code, Refusal
from app.market.coins import coin_of
from app.moderation.remarks import make_remark
from app.operations.operation import operation
from app.runtime.symbols import Symbols
from app.snapshots.snapshot_cache import SnapshotCache
from app.store.db.database import StoreError
from app.store.idempotency import Receipt, Remark, Submission, client_id_digest, find_receipts, short_digest
from app.store.queries.trading import find_order, find_trade
from app.views.rule_changes import rule_change_notice
from app.views.trading import head_view, order_view, position_view, remarks_by_digest, remarks_for, trade_view

_Unit = TypeVar("_Unit", bound=SizeUnit)

_UNWATCHED = "This trade is marked unwatched: in an outage, nobody could tell whether its stop was crossed."


@operation("POST", "/api/orders", status=201)
async def place_order(call: Call, given: PlaceOrder) -> CommandReply:
    """Open a trade with paper money. Give symbol, side, a stop, and exactly one size: risk (dollars lost at the stop),
    qty, notional or equity_pct. With no price it fills at the market, with fees and slippage. With a price it is a
    limit entry (or a breakout, if you set that type), and position is null while it waits. You may hold one position or
    waiting entry in each market. Try dry_run first if you are unsure."""
    sizes: dict[SizeUnit, Decimal | None] = {
        "qty": given.qty,
        "notional": given.notional,
        "risk": given.risk,
        "equity_pct": given.equity_pct,
    }
    unit, size = _one_size(sizes)
    entry_type = given.type or ("market" if given.price is None else "limit")
    if entry_type == "market" and given.price is not None:
        raise invalid(
            "price", "A market entry takes no price.", "Leave the price out, or set type to limit or breakout."
        )
    if entry_type != "market" and given.price is None:
        raise invalid("price", f"A {entry_type} entry needs a price.", "Give the price at which it should enter.")
    market: str | None
    try:
        market = call.league.singleton(Symbols).resolve(given.venue, given.symbol).market
    except Refusal:
        if (market := await _market_of_original(call, given)) is None:
            raise
    if given.dry_run:
        call.status = 200
    expires_in_ms = math.ceil(given.expires_in * 1000) if given.expires_in else None
    command = Enter(
        market,
        given.side,
        size,
        given.stop,
        unit,
        entry_type,
        given.price,
        given.target,
        given.max_risk,
        expires_in_ms,
        given.dry_run,
    )
    return await _send(call, given, command)


@operation("DELETE", "/api/orders/{order_id}", allowance="exit", destructive=True)
async def cancel_order(call: Call, given: CancelOrder) -> CommandReply:
    """Cancel a waiting limit or breakout entry."""
    return await _send(call, given, Cancel(given.order_id.lower()))


@operation("PATCH", "/api/positions/{position_id}", allowance="tighten", destructive=True)
async def amend_position(call: Call, given: AmendPosition) -> CommandReply:
    """Move a position's stop or target, or remove its target. What you do not name stays. A stop can always be
    tightened, and widened only as far as the risk that was fixed when the trade opened."""
    if given.target is not None and given.clear_target:
        raise invalid("clear_target", "A target cannot be both set and cleared.", "Give target or clear_target.")
    if given.stop is None and given.target is None and not given.clear_target:
        raise invalid("stop", "There is nothing to change.", "Give stop, target or clear_target.")
    return await _send(call, given, Amend(given.position_id.lower(), given.stop, given.target, given.clear_target))


@operation("POST", "/api/positions/{position_id}/add")
async def add_to_position(call: Call, given: AddToPosition) -> CommandReply:
    """Add to a position at the market, by qty or notional. The loss at stop must stay within the trade's risk, so
    either declare max_risk on the entry or tighten the stop with the add."""
    sizes: dict[Literal["qty", "notional"], Decimal | None] = {"qty": given.qty, "notional": given.notional}
    unit, size = _one_size(sizes)
    return await _send(call, given, Add(given.position_id.lower(), size, unit, given.stop))


@operation("POST", "/api/positions/{position_id}/close", allowance="exit", destructive=True)
async def close_position(call: Call, given: ClosePosition) -> CommandReply:
    """Close a position at the market: all of it, or the qty or fraction that you give. Once it is flat the reply has
    the finished trade, with its R."""
    if given.qty is not None and given.fraction is not None:
        raise invalid("fraction", "A close takes qty or fraction, not both.", "Give no size to close it all.")
    return await _send(call, given, Close(given.position_id.lower(), given.qty, given.fraction))


def _one_size(sizes: dict[_Unit, Decimal | None]) -> tuple[_Unit, Decimal]:
    given = [(unit, size) for unit, size in sizes.items() if size is not None]
    if len(given) != 1:
        found = f"it has {' and '.join(unit for unit, _ in given)}" if given else "it has none above zero"
        field = given[1][0] if given else "qty"
        raise invalid(field, f"The order needs exactly one size, and {found}.", f"Give one of: {', '.join(sizes)}.")
    return given[0]


def client_order_id_of(call: Call, given: str | None) -> str | None:
    if call.idempotency_key is not None and given not in (None, call.idempotency_key):
        raise invalid("client_order_id", "client_order_id and the Idempotency-Key header differ.", "Give only one.")
    return given or call.idempotency_key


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
    is_same = coin_of(symbol) == coin_of(given.symbol) and (given.venue or venue).lower() == venue
    return order.market if is_same else None


async def _send(call: Call, given: TradingInput, command: TradingCommand) -> CommandReply:
    client_order_id = client_order_id_of(call, given.client_order_id)
    if isinstance(given, PricedInput) and given.snapshot_id is not None and call.league.rules.fills.price == "cycle":
        named = await call.league.singleton(SnapshotCache).by_id(given.snapshot_id, "snapshot_id", for_command=True)
        command = replace(command, cycle_ms=named.cycle_ms)
    remark, notice = make_remark(given.why, given.strategy, client_order_id, given.decision_id)
    is_dry_run = isinstance(command, Enter) and command.dry_run
    id_digest, fingerprint = None, ""
    if remark is not None:
        if client_order_id is not None and not is_dry_run:
            id_digest = client_id_digest(client_order_id)
            fingerprint = short_digest(encode((command, remark.why, remark.strategy, remark.decision_id)))
        command = replace(command, remark=remark.digest)
    if call.tighten_only:
        # After the fingerprint, so that a repeat matches whether or not a limit has been reached since.
        command = replace(command, tighten_only=True)
    try:
        receipt = await call.league.gateway.execute(Submission(call.agent.id, command, remark, id_digest, fingerprint))
    except Refusal as refusal:
        if refusal.code in (Code.POSITION_CLOSED, Code.ORDER_NOT_WAITING) and not isinstance(command, Enter):
            raise await _how_it_ended(call, command) from None
        raise
    return await _reply(call, receipt, remark, notice, is_dry_run)


async def _reply(
    call: Call, receipt: Receipt, remark: Remark | None, notice: str | None, is_dry_run: bool
) -> CommandReply:
    league = call.league
    order, position, trade = receipt.outcome.order, receipt.outcome.position, receipt.outcome.trade
    remarks: dict[str | None, Remark] = {} if remark is None else {remark.digest: remark}
    if earlier := {each.remark for each in (order, trade) if each is not None} - {None, *remarks}:
        try:
            remarks |= await remarks_by_digest(league, call.agent.id, earlier, for_command=True)
        except StoreError:
            # The command is durable, so it is acknowledged even without its older texts.
            notice = f"{notice or ''} Earlier reasons could not be read just now.".strip()
    if trade is not None and trade.unwatched:
        notice = f"{notice or ''} {_UNWATCHED}".strip()
    if (changed := rule_change_notice(league.rules, call.agent.id, league.clock.now_ms())) is not None:
        notice = f"{notice or ''} {changed}".strip()
    return CommandReply(
        order=None if order is None else order_view(order, remarks),
        position=None if position is None else position_view(position, receipt.outcome.mid, league.rules),
        trade=None if trade is None else trade_view(trade, remarks),
        head=head_view(receipt.head),
        replayed=receipt.replayed,
        dry_run=is_dry_run,
        notice=notice,
    )


async def _how_it_ended(call: Call, command: Add | Amend | Close | Cancel) -> Refusal:
    """The refusal for an id that is not open. Only the store knows whether it existed, and how it ended."""
    league, agent = call.league, call.agent.id
    if isinstance(command, Cancel):
        order = await league.database.order_path.read(find_order, agent, seq_of("ord", agent, command.order_id) or 0)
        if order is None:
            return no_such("order", command.order_id)
        view = order_view(order, await remarks_for(league, agent, [order], for_command=True))
        return TooLate(Code.ORDER_NOT_WAITING, f"That order is not waiting: it was {order.status}.", order=view)
    trade = await league.database.order_path.read(find_trade, agent, seq_of("pos", agent, command.position_id) or 0)
    if trade is None:
        return no_such("position", command.position_id)
    ended = trade_view(trade, await remarks_for(league, agent, [trade], for_command=True))
    message = f"That position closed at {ended.closed_at} ({trade.exit_reason}), for {ended.r:+.2f}R."
    return TooLate(Code.POSITION_CLOSED, message, trade=ended)


def no_such(kind: str, identifier: str) -> Refusal:
    return Refusal(
        Code.NOT_FOUND,
        f"You have no {kind} {shown(identifier)}.",
        hint="Your account lists your open positions and waiting orders, each with its id.",
    )
