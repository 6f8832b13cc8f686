"""An atomic change to one account. Its ledger entries count only once committed, so a refusal changes nothing."""

from collections.abc import Mapping
from decimal import Decimal

from msgspec.structs import replace

from app.engine import events
from app.engine.accounts import Account, DayStart, Mids, apply
from app.engine.debts import Gap
from app.engine.fills import fresh_loss, taker_fill
from app.engine.funding import Holding, holding_of
from app.engine.markets import Market
from app.engine.money import ONE, ZERO, cash_profit
from app.engine.orders import ExitReason, Fill, IdKind, Order, OrderType, Position, Trade, make_id
from app.engine.prices import Quote
from app.engine.rulebook import Rulebook
from app.engine.times import DAY_MS, floor_ms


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

    def fill_entry(self, order: Order, fill: Fill) -> Order:
        assert order.stop is not None
        loss = fresh_loss(order.sign, order.qty, fill.price, fill.fee_rate, order.stop, self.rules.costs(order.market))
        order = replace(order, status="filled", fill=fill, position_id=self.next_id("pos"))
        risk = max(loss, order.max_risk or ZERO)
        self.emit(events.OrderFilled(order, risk=risk, rulebook=self.rules.edition), fill.at_ms, order.market)
        return order

    def fill_add(self, position: Position, qty: Decimal, fill: Fill, stop: Decimal, remark: str | None) -> Order:
        order = Order(
            id=self.next_id("ord"),
            market=position.market,
            side="buy" if position.side == "long" else "sell",
            type="market",
            intent="add",
            status="filled",
            qty=qty,
            placed_ms=fill.at_ms,
            stop=stop,
            position_id=position.id,
            fill=fill,
            remark=remark,
        )
        self._end_holding(position, fill.at_ms)
        self.emit(events.OrderFilled(order), fill.at_ms, position.market)
        return order

    def fill_exit(
        self, position: Position, qty: Decimal, fill: Fill, reason: ExitReason, remark: str | None = None
    ) -> tuple[Order, Trade | None]:
        if not fill.recovered and (gap := self.markets[position.market].unsettled_gap(self.account.id, position.id)):
            self.mark_unwatched(position, gap)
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
            price=position.stop if reason == "stop" else position.target if reason == "target" else None,
            position_id=position.id,
            fill=fill,
            remark=remark,
        )
        self._end_holding(position, fill.at_ms)
        self.emit(events.OrderFilled(order, profit=cash_profit(position.profit_at(fill.price, qty))), fill.at_ms)
        position = self.account.positions[position.market]
        if position.qty:
            return order, None
        trade = _finished(position, fill, reason, remark)
        self.emit(events.TradeFinished(trade), fill.at_ms, position.market)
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

    def mark_unwatched(self, position: Position, gap: Gap) -> None:
        if not position.unwatched:
            span = events.Span(gap.from_ms, gap.to_ms)
            note = events.PositionAmended(position.id, position.market, position.stop, position.target, unwatched=span)
            self.emit(note, gap.to_ms)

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
            for market, position in self.account.positions.items():
                # Never close at a stale quote. The stop stays in place, and the next review tries again.
                if self.markets[market].why_stale(now_ms) is None and account.id not in self.markets[market].waiting:
                    self.exit_at_quote(position, position.qty, status)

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
