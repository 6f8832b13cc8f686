"""An atomic change to one account. Its ledger entries count only once committed, so a refusal changes nothing."""

from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import Any

from msgspec.structs import replace

from app.engine import events
from app.engine.accounts import Account, DayStart, Mids, apply
from app.engine.debts import Gap
from app.engine.depth import Pricing, pricing_of
from app.engine.fills import taker_fill
from app.engine.funding import Holding, holding_of
from app.engine.markets import Market
from app.engine.money import ONE, ZERO, cash_profit
from app.engine.orders import Alert, ExitReason, Fill, IdKind, Order, OrderType, Position, Trade, make_id
from app.engine.prices import Quote
from app.engine.rulebook import Rulebook
from app.engine.times import DAY_MS, floor_ms
from app.engine.triggers.exits import followed
from app.engine.triggers.updates import PriceUpdate


class AccountTransaction:
    __slots__ = ("account", "day", "entries", "holdings", "markets", "mids", "now_ms", "rules", "touched")

    def __init__(
        self, account: Account, day: DayStart, rules: Rulebook, markets: Mapping[str, Market], mids: Mids, now_ms: int
    ) -> None:
        self.account = account
        self.rules = rules
        self.markets = markets
        self.mids = mids
        self.now_ms = now_ms
        self.entries: list[events.LedgerEntry] = []
        self.holdings: list[Holding] = []
        self.touched: set[str] = set()
        # Accounts with positions are reviewed every minute, and a flat one's equity has not moved since midnight.
        today_ms = floor_ms(now_ms, DAY_MS)
        self.day = day if day.day_ms >= today_ms else DayStart(today_ms, account.equity(mids))

    def next_id(self, kind: IdKind) -> str:
        return make_id(kind, self.account.id, self.account.seq + 1)

    def emit(self, event: events.Event, at_ms: int, market: str | None = None) -> None:
        """Records an event. Give `market` if it changes a stop, target or waiting order there."""
        entry = events.LedgerEntry(self.account.id, self.account.seq + 1, at_ms, event)
        self.account = apply(self.account, entry)
        self.entries.append(entry)
        if market is not None:
            self.touched.add(market)

    def leave_waiting(self, order: Order, remark: str | None) -> None:
        """Records a new waiting order, or the new terms of one that waits already."""
        event = events.OrderAmended(order, remark) if order.id in self.account.orders else events.OrderWaiting(order)
        self.emit(event, order.placed_ms, order.market)

    def pricing(self, market: Market, sign: int, flat: Fill, limit: Decimal | None = None) -> Pricing:
        """The terms of an order that fills now. The entry of a reversal gets what its close has left of the book."""
        position = self.account.positions.get(market.key)
        rules = self.rules if position is None else self.rules.opened_under(position)
        taken = self._size_taken(market.key, sign) if position is None and self.entries else ZERO
        return pricing_of(flat, sign, market, rules.depth, self.now_ms, limit=limit, taken=taken)

    def fill_entry(self, order: Order, fill: Fill, risk: Decimal) -> Order:
        order = replace(order, status="filled", fill=fill, position_id=self.next_id("pos"))
        self.emit(events.OrderFilled(order, risk=risk, rulebook=self.rules.edition), fill.at_ms, order.market)
        if (other := self.account.pair_of(order)) is not None:
            self.cancel(other, "oco", fill.at_ms)
        return order

    def fill_add(self, position: Position, order: Order, fill: Fill, stop: Decimal) -> Order:
        order = replace(order, status="filled", fill=fill, stop=stop)
        self._end_holding(position, fill.at_ms)
        self.emit(events.OrderFilled(order), fill.at_ms, position.market)
        return order

    def fill_exit(
        self, position: Position, qty: Decimal, fill: Fill, reason: ExitReason, remark: str | None = None
    ) -> tuple[Order, Trade | None]:
        """`fill` is at the flat slippage. A taker's walks the book here, whatever caused the exit."""
        market = self.markets[position.market]
        fill = self.pricing(market, -position.sign, fill).fill(qty)
        if not fill.recovered and (gap := market.unsettled_gap(self.account.id, position.id)):
            self.mark_unwatched(position, gap)
        if reason == "stop" and position.plan.trail is not None:
            fill = replace(fill, best=position.plan.trail.best)
        order_type: OrderType = "stop" if reason == "stop" else "target" if reason == "target" else "market"
        order = Order(
            id=self.next_id("ord"),
            market=position.market,
            side="sell" if position.side == "long" else "buy",
            type=order_type,
            intent="exit",
            status="filled",
            qty=qty,
            placed_ms=fill.at_ms,
            price=position.stop if reason == "stop" else fill.price if reason == "target" else None,
            position_id=position.id,
            fill=fill,
            remark=remark,
        )
        self._end_holding(position, fill.at_ms)
        self.emit(events.OrderFilled(order, profit=cash_profit(position.profit_at(fill.price, qty))), fill.at_ms)
        position = self.account.positions[position.market]
        if position.qty:
            if reason == "target":
                self.touched.add(position.market)
            return order, None
        trade = _finished(position, fill, reason, remark)
        self.emit(events.TradeFinished(trade), fill.at_ms, position.market)
        for add in self.account.orders_in(position.market):
            self.cancel(add, "position_closed", fill.at_ms)
        return order, trade

    def exit_at_quote(
        self,
        position: Position,
        qty: Decimal,
        reason: ExitReason,
        remark: str | None = None,
        quote: Quote | None = None,
    ) -> tuple[Order, Trade | None]:
        """Exits as a taker, by default at the market's last good quote."""
        market = self.markets[position.market]
        quote = quote or market.quote
        assert quote is not None
        costs = market.trade_costs(position)
        fill = taker_fill(-position.sign, qty, quote, costs, max(market.time_ms, position.sized_ms))
        return self.fill_exit(position, qty, fill, reason, remark)

    def amend(self, position: Position, at_ms: int, remark: str | None = None, **cause: Any) -> None:
        """Records that the position has this stop, these targets and this plan from now on."""
        levels = position.id, position.market, position.stop, position.target
        self.emit(events.PositionAmended(*levels, remark, plan=position.plan, **cause), at_ms, position.market)

    def follow(self, market: Market, update: PriceUpdate) -> None:
        """Lets the plan move the stop. A move to break-even is in the ledger, and a trail's moves are not."""
        position = self.account.positions.get(market.key)
        if position is None or (moved := followed(position, update, market.instrument)) is position:
            return
        if moved.plan.breakeven_at != position.plan.breakeven_at:
            self.amend(moved, update.at_ms, breakeven=update.best(-position.sign))
        self.account = self.account.with_position(moved)
        self.touched.add(market.key)

    def mark_unwatched(self, position: Position, gap: Gap) -> None:
        if not position.unwatched:
            self.amend(position, gap.to_ms, unwatched=events.Span(gap.from_ms, gap.to_ms))

    def put_alert(self, alert: Alert, alerts_set: int) -> None:
        self.account = replace(self.account, alerts={**self.account.alerts, alert.id: alert}, alerts_set=alerts_set)
        self.touched.add(alert.market)

    def drop_alerts(self, alerts: Collection[Alert]) -> None:
        kept = {key: alert for key, alert in self.account.alerts.items() if alert not in alerts}
        self.account = replace(self.account, alerts=kept)
        self.touched.update(alert.market for alert in alerts)

    def leave_market(self, market: str, reason: str, at_ms: int) -> Position | None:
        """Ends the orders and alerts in a market whose prices are over. Returns the position, for closing."""
        for order in self.account.orders_in(market):
            self.cancel(order, reason, at_ms)
        self.drop_alerts([alert for alert in self.account.alerts.values() if alert.market == market])
        return self.account.positions.get(market)

    def cancel(self, order: Order, reason: str, at_ms: int) -> Order:
        order = replace(order, status="cancelled", cancel_reason=reason)
        self.emit(events.OrderCancelled(order), at_ms, order.market)
        return order

    def review(self) -> None:
        """Checks for bust and the daily loss limit, and then cancels or closes what the account's status requires."""
        account, now_ms = self.account, self.now_ms
        if not account.bust:
            equity = account.equity(self.mids)
            daily_loss = self.rules.limits.daily_loss
            if equity <= 0:
                self.emit(events.AccountBust(equity), now_ms)
            elif daily_loss and now_ms >= account.halted_until_ms and equity <= self.day.equity * (ONE - daily_loss):
                self.emit(events.AccountHalted(equity, self.day.equity, self.day.day_ms + DAY_MS), now_ms)
        status = self.account.status(now_ms)
        if status == "active":
            return
        for order in self.account.orders.values():
            self.cancel(order, "daily_loss_limit" if status == "halted" else status, now_ms)
        if status != "halted":
            self.drop_alerts(self.account.alerts.values())
            for market, position in self.account.positions.items():
                # Never close at a stale quote. The stop stays in place, and the next review tries again.
                if self.markets[market].why_stale(now_ms) is None and account.id not in self.markets[market].waiting:
                    self.exit_at_quote(position, position.qty, status)

    def _size_taken(self, market: str, sign: int) -> Decimal:
        filled = (entry.event.order for entry in self.entries if isinstance(entry.event, events.OrderFilled))
        return sum((order.qty for order in filled if (order.market, order.sign) == (market, sign)), ZERO)

    def _end_holding(self, position: Position, at_ms: int) -> None:
        if at_ms > position.sized_ms:
            self.holdings.append(holding_of(self.account.id, position, at_ms))


def _finished(position: Position, fill: Fill, reason: ExitReason, exit_remark: str | None) -> Trade:
    pnl = position.realised - position.fees - position.funding
    return Trade(
        id=position.id,
        market=position.market,
        side=position.side,
        rulebook=position.rulebook,
        qty=position.entered_qty,
        entry_price=position.entered_value / position.entered_qty,
        exit_price=position.exited_value / position.entered_qty,
        pnl=pnl,
        fees=position.fees,
        funding=position.funding,
        risk=position.risk,
        r=pnl / position.risk,
        exit_reason=reason,
        opened_ms=position.opened_ms,
        closed_ms=fill.at_ms,
        recovered=fill.recovered,
        remark=position.remark,
        exit_remark=exit_remark,
        unwatched=position.unwatched,
    )
