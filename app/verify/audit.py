"""Rebuilds an agent's account from its ledger entries, and checks each one against it."""

from collections import Counter
from fractions import Fraction

from app.verify.contest import Contest
from app.verify.entries import (
    AlertEvent,
    Amendment,
    Bust,
    Fill,
    Finish,
    Frozen,
    Funding,
    Halt,
    LedgerEntry,
    Opening,
    Order,
    OrderEvent,
    OrderSplit,
    PositionSplit,
    shaped,
)
from app.verify.exact import CASH_UNIT, agree, cash, written
from app.verify.faults import Fault, require, shown
from app.verify.fills import check_fill
from app.verify.holding import AuditedTrade
from app.verify.plans import targets_of
from app.verify.rules import Editions
from app.verify.times import epoch_ms
from app.verify.waiting import WaitingOrders

_ORDER_STATUSES = {"order.waiting": "waiting", "order.filled": "filled", "order.cancelled": "cancelled"}


class Audit:
    def __init__(self, editions: Editions) -> None:
        self.editions = editions
        self.opening: Opening | None = None
        self.balance = Fraction(0)
        self.fills = 0
        self.depths: Counter[str | None] = Counter()
        self.unchecked_risks = 0
        # The trades that paid a later edition's costs than their risk was reckoned with.
        self.repriced: set[str] = set()
        # Every trade by its id, for a funding rate can arrive long after it has finished.
        self.trades: dict[str, AuditedTrade] = {}
        # The trade whose summary must be the next ledger entry, with its last order and fill.
        self.finishing: tuple[AuditedTrade, Order, Fill] | None = None
        self.settlements: set[tuple[str, int]] = set()
        self.edition = ""
        self._positions: dict[str, AuditedTrade] = {}
        self._waiting = WaitingOrders()
        self._alerts: set[str] = set()
        self._contest = Contest()
        self._splits: set[tuple[str, int]] = set()
        self._is_bust = self._is_frozen = self._is_retired = False

    def take(self, entry: LedgerEntry) -> None:
        at_ms = epoch_ms(entry.at)
        require((entry.type == "account.opened") == (entry.seq == 1), "a ledger opens its account once, at its start")
        require(self.finishing is None or entry.type == "trade.finished", "it should be the trade that just finished")
        match entry.type:
            case "account.opened":
                self._open(shaped(entry.data, Opening))
            case "order.waiting" | "order.filled" | "order.cancelled":
                self._order(entry, shaped(entry.data, OrderEvent), at_ms)
            case "order.amended":
                self._waiting.amend(shaped(entry.data, OrderEvent).order, entry.seq)
            case "position.amended":
                self._amend(shaped(entry.data, Amendment))
            case "position.split":
                split = shaped(entry.data, PositionSplit)
                self._note_split(split.position_id, at_ms)
                self._position(split.market, split.position_id).split(split)
            case "order.split":
                divided = shaped(entry.data, OrderSplit)
                self._note_split(divided.order.id, at_ms)
                self._waiting.split(divided)
            case "trade.finished":
                self._finish(shaped(entry.data, Finish), at_ms)
            case "funding.booked":
                self._fund(shaped(entry.data, Funding))
            case "alert.triggered":
                self._alert(shaped(entry.data, AlertEvent))
            case "account.halted":
                self._halt(shaped(entry.data, Halt))
            case "account.bust":
                self._bust(shaped(entry.data, Bust))
            case "account.frozen" | "account.resumed":
                require(not self._is_retired, "the account has retired for good")
                self._is_frozen, self._is_retired = entry.type == "account.frozen", shaped(entry.data, Frozen).retired
            case _:
                raise Fault("this version of the program knows no such type of entry")

    def _open(self, opening: Opening) -> None:
        self.opening, self.balance, self.edition = opening, opening.capital, opening.rulebook
        if (rules := self.editions.rules(opening.rulebook)) is not None:
            agree(f"under the rulebook {shown(rules.edition)}, its capital", opening.capital, rules.capital)

    def _order(self, entry: LedgerEntry, event: OrderEvent, at_ms: int) -> None:
        order, fill = event.order, event.order.fill
        require(order.status == _ORDER_STATUSES[entry.type], f"its order's status is {order.status}")
        require((fill is not None) == (order.status == "filled"), "a filled order has a fill, and no other has")
        waited = self._waiting.take(order, f"ord_{entry.agent}_{entry.seq}", entry.seq)
        if order.status == "cancelled":
            return
        if order.intent != "exit":
            require(not (self._is_bust or self._is_frozen), "it adds risk to an account that is bust or frozen")
        if order.intent == "entry":
            require(order.market not in self._positions, "it enters a market in which a position is open")
        if fill is None:
            if order.intent == "add":
                self._position(order.market, order.position_id)
            return
        require(fill.at_ms == at_ms, "its time is not that of its fill")
        rules = None if event.rulebook is None else self.editions.rules(event.rulebook)
        self._contest.check_fill(order, fill, rules, waited=waited)
        if order.intent == "entry":
            require(order.position_id == f"pos_{entry.agent}_{entry.seq}", "its position is not named after it")
            self._enter(event, fill, waited=waited)
        else:
            self._resize(event, fill, waited=waited)
        self.fills += 1
        self.depths[fill.depth] += 1
        self.balance -= fill.fee

    def _enter(self, event: OrderEvent, fill: Fill, *, waited: bool) -> None:
        order, risk, edition = event.order, event.risk, event.rulebook
        if risk is None or edition is None or order.stop is None or order.position_id is None:
            raise Fault("an entry needs a stop, a risk and a rulebook")
        require(order.type in ("market", "limit", "breakout") and event.profit is None, "it is no kind of entry")
        check_fill(order, fill, waited=waited, edition=edition, editions=self.editions)
        require((fill.price - order.stop) * order.sign > 0, "its stop is not on the losing side")
        targets_of(order.target, order.plan)
        held = AuditedTrade(
            order.position_id, order.market, order.sign, edition, risk, order.stop, order.target, order.plan, fill.at_ms
        )
        held.enlarge(order.qty, fill)
        if (costs := self.editions.taker_costs(held.edition, held.market)) is None:
            self.unchecked_risks += 1
        else:
            agree("its risk", risk, max(held.loss_at_stop(*costs), order.max_risk or Fraction(0)))
        require(risk > 0, "its risk is not above zero")
        held.start_trail(fill)
        self.edition = edition
        self.trades[held.id] = self._positions[held.market] = held

    def _resize(self, event: OrderEvent, fill: Fill, *, waited: bool) -> None:
        order = event.order
        held = self._position(order.market, order.position_id)
        require(event.risk is None, "only a trade's first fill sets its risk")
        require(order.sign == (held.sign if order.intent == "add" else -held.sign), "it trades on the wrong side")
        edition = self.editions.charged(held.edition, held.market, fill)
        check_fill(order, fill, waited=waited, edition=edition, editions=self.editions)
        if edition != held.edition:
            self.repriced.add(held.id)
        if order.intent == "add":
            require(order.type in ("market", "limit", "breakout") and event.profit is None, "it is no kind of add")
            held.enlarge(order.qty, fill)
            held.stop = order.stop or held.stop
            self._check_risk_budget(held, added=fill)
            return
        if order.type != "market":
            held.check_triggered_exit(order, fill)
        self.balance += held.reduce(order.qty, fill, event.profit)
        if not held.qty:
            held.closed_ms = fill.at_ms
            del self._positions[held.market]
            self.finishing = held, order, fill

    def _amend(self, amendment: Amendment) -> None:
        held = self._position(amendment.market, amendment.position_id)
        is_wider = (held.stop - amendment.stop) * held.sign > 0
        held.amend(amendment)
        if is_wider:
            self._check_risk_budget(held)

    def _note_split(self, identifier: str, at_ms: int) -> None:
        require((identifier, at_ms) not in self._splits, "that split is already booked")
        self._splits.add((identifier, at_ms))

    def _alert(self, event: AlertEvent) -> None:
        alert = event.alert
        require(alert.id not in self._alerts, "that alert has already fired")
        is_reached = event.price >= alert.price if alert.when == "above" else event.price <= alert.price
        require(is_reached, f"the price {written(event.price)} had not reached its alert's, {written(alert.price)}")
        self._alerts.add(alert.id)

    def _finish(self, finish: Finish, at_ms: int) -> None:
        if self.finishing is None:
            raise Fault("no position has just been closed")
        held, order, fill = self.finishing
        require(fill.at_ms == at_ms, "its time is not that of its last fill")
        held.check_summary(finish.trade, order, fill)
        if finish.trade.exit_reason == "ended":
            self._contest.has_ended = True
        self.finishing = None

    def _fund(self, funding: Funding) -> None:
        held = self.trades.get(funding.position_id)
        if held is None or held.market != funding.market:
            raise Fault("it is for a position that the agent never held")
        editions = self.editions.since(held.edition)
        is_charged = editions is None or any(rules.fills.funding for rules in editions)
        require(is_charged, f"the rulebook {shown(held.edition)} charges no funding")
        require((funding.market, funding.settled_ms) not in self.settlements, "that settlement is already booked")
        agree("the size held at its settlement", funding.qty, held.size_at(funding.settled_ms))
        require(funding.qty and funding.price > 0, "it has no size or no price")
        agree("its amount", funding.amount, cash(funding.qty * funding.price * funding.rate))
        self.settlements.add((funding.market, funding.settled_ms))
        held.funding += funding.amount
        self.balance -= funding.amount

    def _halt(self, halt: Halt) -> None:
        self._check_equity(halt.equity)
        if (editions := self.editions.since(self.edition)) is not None:
            shares = [rules.limits.daily_loss for rules in editions if rules.limits.daily_loss is not None]
            is_reached = any(halt.equity <= halt.midnight_equity * (1 - share) + CASH_UNIT for share in shares)
            require(is_reached, "its figures do not reach the daily loss limit")

    def _bust(self, bust: Bust) -> None:
        self._check_equity(bust.equity)
        require(bust.equity <= 0, "its equity is above zero")
        self._is_bust = True

    def _check_equity(self, equity: Fraction) -> None:
        """Checked only when flat: otherwise equity depends on a price that is not in the ledger."""
        if not self._positions:
            agree("its equity", equity, self.balance)

    def _position(self, market: str, position_id: str | None) -> AuditedTrade:
        held = self._positions.get(market)
        if held is None or held.id != position_id:
            raise Fault(f"the position {shown(position_id)} is not open in {shown(market)}")
        return held

    def _check_risk_budget(self, held: AuditedTrade, added: Fill | None = None) -> None:
        losses = []
        for edition in self.editions.charging(held.edition):
            if (costs := self.editions.taker_costs(edition, held.market)) is None:
                return
            loss = held.loss_at_stop(*costs)
            if added is not None:
                fee = cash(held.qty * added.price * added.fee_rate)
                loss = max(loss, fee + held.loss_between(added.price, held.stop, *costs))
            if loss <= held.risk:
                return
            losses.append(loss)
        raise Fault(
            f"it lets the trade lose {written(min(losses))} at its stop, more than its risk of {written(held.risk)}"
        )
