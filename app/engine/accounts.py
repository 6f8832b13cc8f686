"""An account, and the one function that changes it."""

from collections.abc import Mapping
from decimal import Decimal
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from app.engine import events
from app.engine.money import ZERO, rescaled
from app.engine.orders import Alert, Fill, Order, Position
from skill_league.types.standings import Status as Status

Mids = Mapping[str, Decimal]

_Value = TypeVar("_Value")


class Account(Struct, frozen=True, omit_defaults=True):
    """The state that an agent's ledger adds up to. Positions are by market, waiting orders and alerts by id.

    Two things are kept beside the ledger: the alerts that have not fired, and how far a plan has moved a stop.
    """

    id: int
    seq: int = 0
    balance: Decimal = ZERO
    positions: dict[str, Position] = {}
    orders: dict[str, Order] = {}
    halted_until_ms: int = 0
    frozen: bool = False
    bust: bool = False
    alerts: dict[str, Alert] = {}
    alerts_set: int = 0
    # A retired account is also frozen.
    retired: bool = False

    def orders_in(self, market: str) -> list[Order]:
        return [order for order in self.orders.values() if order.market == market] if self.orders else []

    def holds(self, market: str) -> bool:
        """Whether it has a position or a waiting order there."""
        return market in self.positions or bool(self.orders_in(market))

    def pair_of(self, order: Order) -> Order | None:
        """The waiting entry that this one's fill would cancel."""
        for other in self.orders.values():
            if other.id == order.oco or other.oco == order.id:
                return other
        return None

    def with_position(self, position: Position) -> "Account":
        return replace(self, positions={**self.positions, position.market: position})

    def status(self, now_ms: int) -> Status:
        if self.bust:
            return "bust"
        if self.frozen:
            return "frozen"
        return "halted" if now_ms < self.halted_until_ms else "active"

    def equity(self, mids: Mids) -> Decimal:
        equity = self.balance
        for market, position in self.positions.items():
            equity += position.profit_at(mids.get(market, position.entry_price), position.qty)
        return equity


class DayStart(Struct, frozen=True, gc=False):
    """Equity at midnight, for the daily loss limit. It depends on prices, so it is not in the ledger."""

    day_ms: int
    equity: Decimal


def apply(account: Account, entry: events.LedgerEntry) -> Account:
    """Applies one ledger entry to an account. It uses no rule, so an old ledger reads the same under any rulebook."""
    seq = entry.seq
    match event := entry.event:
        case events.OrderFilled():
            return _apply_fill(account, seq, event)
        case events.TradeFinished():
            return replace(account, seq=seq, positions=_without(account.positions, event.trade.market))
        case events.OrderWaiting() | events.OrderAmended() | events.OrderSplit():
            return replace(account, seq=seq, orders={**account.orders, event.order.id: event.order})
        case events.OrderCancelled():
            return replace(account, seq=seq, orders=_without(account.orders, event.order.id))
        case events.PositionAmended():
            position = _amended(account.positions[event.market], event, entry.at_ms)
            return replace(account, seq=seq, positions={**account.positions, event.market: position})
        case events.PositionSplit():
            position = _in_new_shares(account.positions[event.market], event)
            return replace(account, seq=seq, positions={**account.positions, event.market: position})
        case events.FundingBooked():
            return _apply_funding(account, seq, event)
        case events.AlertTriggered():
            return replace(account, seq=seq, alerts=_without(account.alerts, event.alert.id))
        case events.AccountOpened():
            return replace(account, seq=seq, balance=event.capital)
        case events.AccountHalted():
            return replace(account, seq=seq, halted_until_ms=event.until_ms)
        case events.AccountBust():
            return replace(account, seq=seq, bust=True)
        case events.AccountFrozen():
            return replace(account, seq=seq, frozen=True, retired=event.retired)
        case events.AccountResumed():
            return replace(account, seq=seq, frozen=False)


def _apply_fill(account: Account, seq: int, event: events.OrderFilled) -> Account:
    order, fill = event.order, event.order.fill
    assert fill is not None
    profit = event.profit or ZERO
    if order.intent == "entry":
        assert event.risk is not None
        assert event.rulebook is not None
        position = opened(order, fill, event.risk, event.rulebook)
    elif order.intent == "add":
        position = enlarged(account.positions[order.market], order.qty, fill, order.stop)
    else:
        position = _reduced(account.positions[order.market], order.qty, fill, profit)
        if order.type == "target" and position.qty:
            position = position.with_targets(position.targets[1:])
    return replace(
        account,
        seq=seq,
        balance=account.balance + profit - fill.fee,
        positions={**account.positions, order.market: position},
        orders=_without(account.orders, order.id),
    )


def opened(order: Order, fill: Fill, risk: Decimal, rulebook: str) -> Position:
    assert order.position_id is not None
    assert order.stop is not None
    return Position(
        id=order.position_id,
        market=order.market,
        side="long" if order.side == "buy" else "short",
        rulebook=rulebook,
        qty=order.qty,
        entry_price=fill.price,
        stop=order.stop,
        target=order.target,
        risk=risk,
        fees=fill.fee,
        entered_qty=order.qty,
        entered_value=order.qty * fill.price,
        opened_ms=fill.at_ms,
        sized_ms=fill.at_ms,
        stop_set_ms=fill.at_ms,
        target_set_ms=fill.at_ms,
        remark=order.remark,
        plan=order.plan,
    )


def enlarged(position: Position, qty: Decimal, fill: Fill, stop: Decimal | None) -> Position:
    value = qty * fill.price
    return replace(
        _with_stop(position, stop or position.stop, fill.at_ms),
        qty=position.qty + qty,
        entry_price=(position.qty * position.entry_price + value) / (position.qty + qty),
        fees=position.fees + fill.fee,
        entered_qty=position.entered_qty + qty,
        entered_value=position.entered_value + value,
        sized_ms=fill.at_ms,
    )


def _reduced(position: Position, qty: Decimal, fill: Fill, profit: Decimal) -> Position:
    return replace(
        position,
        qty=position.qty - qty,
        fees=position.fees + fill.fee,
        realised=position.realised + profit,
        exited_value=position.exited_value + qty * fill.price,
        sized_ms=fill.at_ms,
    )


def _with_stop(position: Position, stop: Decimal, at_ms: int) -> Position:
    if stop == position.stop:
        return position
    return replace(position, stop=stop, stop_set_ms=at_ms, stop_before=None, passed=None)


def _amended(position: Position, event: events.PositionAmended, at_ms: int) -> Position:
    is_same = event.target == position.target and event.plan.targets == position.plan.targets
    return replace(
        _with_stop(position, event.stop, at_ms),
        target=event.target,
        plan=event.plan,
        target_set_ms=position.target_set_ms if is_same else at_ms,
        unwatched=position.unwatched or event.unwatched is not None,
    )


def _in_new_shares(position: Position, split: events.PositionSplit) -> Position:
    return replace(
        position,
        qty=split.qty,
        entry_price=split.entry_price,
        stop=split.stop,
        target=split.target,
        plan=split.plan,
        entered_qty=rescaled(position.entered_qty, split.numerator, split.denominator),
        stop_before=None,
        passed=position.passed and split.stop,
    )


def _apply_funding(account: Account, seq: int, event: events.FundingBooked) -> Account:
    positions = account.positions
    position = positions.get(event.market)
    # A rate can arrive after its trade has finished, and even after the next one in that market has begun.
    if position is not None and position.id == event.position_id:
        positions = {**positions, event.market: replace(position, funding=position.funding + event.amount)}
    return replace(account, seq=seq, balance=account.balance - event.amount, positions=positions)


def _without(values: dict[str, _Value], key: str) -> dict[str, _Value]:
    if key not in values:
        return values
    rest = values.copy()
    del rest[key]
    return rest
