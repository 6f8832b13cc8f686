"""One trade, added up from its fills."""

from bisect import bisect_left
from dataclasses import dataclass, field
from fractions import Fraction

from msgspec.structs import replace

from app.verify.entries import Amendment, Fill, Order, Plan, PositionSplit, Trade
from app.verify.exact import agree, agree_quotient, cash
from app.verify.faults import Fault, require, shown
from app.verify.plans import in_new_shares, targets_of, trailed_stop

_ZERO = Fraction(0)
# The average is rounded, or alternating adds and partial closes would grow the fraction without limit.
_AVERAGE_PLACES = 60
# Rounding to this many first takes out the error of that average, which could tip an exact half either way.
_PROFIT_PLACES = 18


@dataclass(slots=True)
class AuditedTrade:
    id: str
    market: str
    sign: int
    edition: str
    risk: Fraction
    stop: Fraction
    target: Fraction | None
    plan: Plan
    opened_ms: int
    closed_ms: int | None = None
    qty: Fraction = _ZERO
    average: Fraction = _ZERO
    entered_qty: Fraction = _ZERO
    entered_value: Fraction = _ZERO
    exited_value: Fraction = _ZERO
    realised: Fraction = _ZERO
    fees: Fraction = _ZERO
    funding: Fraction = _ZERO
    unwatched: bool = False
    # When the size changed, and to what.
    sizes: list[tuple[int, Fraction]] = field(default_factory=list)
    # Size × average entry price × milliseconds, up to its latest fill.
    held_dollar_ms: Fraction = _ZERO

    @property
    def pnl(self) -> Fraction:
        return self.realised - self.fees - self.funding

    def size_at(self, at_ms: int) -> Fraction:
        """The size held at that time, negative when short. A fill in that same millisecond counts as later."""
        changes = bisect_left(self.sizes, at_ms, key=lambda change: change[0])
        return self.sizes[changes - 1][1] * self.sign if changes else _ZERO

    def enlarge(self, qty: Fraction, fill: Fill) -> None:
        self._hold_until(fill.at_ms)
        self.average = round((self.qty * self.average + qty * fill.price) / (self.qty + qty), _AVERAGE_PLACES)
        self.entered_qty += qty
        self.entered_value += qty * fill.price
        self._resize(qty, fill)

    def reduce(self, qty: Fraction, fill: Fill, stated_profit: Fraction | None) -> Fraction:
        """Returns the exit's profit."""
        require(qty <= self.qty, "it closes more than the position holds")
        profit = cash(round((fill.price - self.average) * qty * self.sign, _PROFIT_PLACES))
        agree("its profit", stated_profit, profit)
        self._hold_until(fill.at_ms)
        self.realised += profit
        self.exited_value += qty * fill.price
        self._resize(-qty, fill)
        return profit

    def start_trail(self, fill: Fill) -> None:
        """A trail with no start of its own begins at the entry's quote, if that is a live one or a bar's."""
        if (trail := self.plan.trail) is not None and trail.start is None and fill.basis in ("quote", "bar"):
            best = fill.bid if self.sign > 0 else fill.ask
            self.stop = trailed_stop(self.stop, trail, best, self.sign)
            self.plan = replace(self.plan, trail=replace(trail, best=best))

    def amend(self, amendment: Amendment) -> None:
        targets_of(amendment.target, amendment.plan)
        if (price := amendment.breakeven) is not None:
            level = self.plan.breakeven_at
            require(level is not None and (price - level) * self.sign >= 0, "no break-even price had been reached")
            shortfall = round((self.average - amendment.stop) * self.sign, _PROFIT_PLACES)
            require(shortfall <= 0, "its break-even stop is short of the entry price")
        self.stop, self.target, self.plan = amendment.stop, amendment.target, amendment.plan
        self.unwatched = self.unwatched or amendment.unwatched is not None

    def check_triggered_exit(self, order: Order, fill: Fill) -> None:
        """Checks a stop or a target against those in force. A target that has filled is used up."""
        targets = targets_of(self.target, self.plan)
        if order.type == "stop":
            level, qty = trailed_stop(self.stop, self.plan.trail, fill.best, self.sign), self.qty
        elif order.type == "target" and targets:
            level, qty = targets[0].price, min(targets[0].qty or self.qty, self.qty)
            self.target, self.plan = self.target if targets[1:] else None, replace(self.plan, targets=targets[1:])
        else:
            raise Fault(f"its position has no {order.type} to exit at")
        agree(f"its {order.type}", order.price, level)
        agree("its size", order.qty, qty)

    def split(self, split: PositionSplit) -> None:
        qty = split.size(self.qty)
        require(qty > 0, "it leaves no shares")
        agree("its qty", split.qty, qty)
        self.average = round(self.average * self.qty / qty, _AVERAGE_PLACES)
        agree_quotient("its entry_price", split.entry_price, self.average)
        levels = split.level(self.stop), split.level(self.target)
        require((split.stop, split.target) == levels, "its stop and target are not the old ones in new shares")
        require(split.plan == in_new_shares(self.plan, split), "its plan is not the old one in new shares")
        self.qty, self.entered_qty = qty, split.size(self.entered_qty)
        self.stop, self.target, self.plan = split.stop, split.target, split.plan

    def loss_at_stop(self, taker_fee: Fraction, slippage: Fraction) -> Fraction:
        return self.fees - self.realised + self.loss_between(self.average, self.stop, taker_fee, slippage)

    def loss_between(self, price: Fraction, quote: Fraction, taker_fee: Fraction, slippage: Fraction) -> Fraction:
        """What the size now held would lose from `price` to a taker exit at `quote`, with that exit's fee."""
        exit_price = quote * (1 - self.sign * slippage)
        loss = round((price - exit_price) * self.qty * self.sign, _PROFIT_PLACES)
        return cash(loss) + cash(self.qty * exit_price * taker_fee)

    def check_summary(self, trade: Trade, last: Order, fill: Fill) -> None:
        reason = trade.exit_reason
        if last.type != "market" or reason in ("stop", "target"):
            reason = "close" if last.type == "market" else last.type
        hold_ms = self.plan.max_hold_ms
        is_due = hold_ms is not None and fill.at_ms >= self.opened_ms + hold_ms
        require(reason != "time" or is_due, "it closes for time, and its max_hold had not passed")
        for name, expected in {
            "id": self.id,
            "market": self.market,
            "side": "long" if self.sign > 0 else "short",
            "rulebook": self.edition,
            "opened_ms": self.opened_ms,
            "closed_ms": fill.at_ms,
            "recovered": fill.recovered,
            "unwatched": self.unwatched,
            "exit_reason": reason,
        }.items():
            stated = getattr(trade, name)
            require(stated == expected, f"its {name} is {shown(stated)}, and should be {shown(expected)}")
        agree("its qty", trade.qty, self.entered_qty)
        agree_quotient("its entry_price", trade.entry_price, self.entered_value / self.entered_qty)
        agree_quotient("its exit_price", trade.exit_price, self.exited_value / self.entered_qty)
        for name in ("fees", "funding", "risk", "pnl"):
            agree(f"its {name}", getattr(trade, name), getattr(self, name))
        agree_quotient("its R", trade.r, self.pnl / self.risk)

    def _hold_until(self, at_ms: int) -> None:
        if self.sizes:
            self.held_dollar_ms += self.qty * self.average * (at_ms - self.sizes[-1][0])

    def _resize(self, change: Fraction, fill: Fill) -> None:
        require(not self.sizes or self.sizes[-1][0] <= fill.at_ms, "it fills before its position's previous fill")
        self.qty += change
        self.fees += fill.fee
        self.sizes.append((fill.at_ms, self.qty))
