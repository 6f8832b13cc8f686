"""A naive twin of the engine's trade plans, written from docs/plans.md. It shares no code with the engine.

It has no index and no groups: it looks at every order on every price, and remembers every stop that it ever had.
It does not judge commands. It is told which were accepted, and which triggered orders a risk limit refused.
"""

import math
from fractions import Fraction as F
from types import SimpleNamespace

SLIPPAGE = F("0.0002")
MINUTE_MS = 60_000


def exact(value):
    return None if value is None else F(value)


def on_tick(market, price, *, up):
    """The coin trades in cents. Hyperliquid's BTC has five figures, and tenths at the finest."""
    tick = F(1, 100) if market.startswith("bybit") else F(1) if price >= 10_000 else F(1, 10)
    return (math.ceil if up else math.floor)(price / tick) * tick


class Twin:
    """One agent. `log` has each fill as (market, kind, qty, price), and each alert that fired."""

    def __init__(self):
        self.held, self.orders, self.alerts, self.log = {}, {}, {}, []
        self.refused = set()

    # Commands, at the quote `bid` / `ask`

    def place(self, order, at_ms, bid, ask):
        """`order` is the engine's, for its rounded terms."""
        plan, trail = order.plan, order.plan.trail
        mine = SimpleNamespace(id=order.id, market=order.market, kind=order.type, intent=order.intent, oco=order.oco)
        mine.sign, mine.qty, mine.price, mine.stop = order.sign, F(order.qty), exact(order.price), exact(order.stop)
        mine.targets = [(F(each.price), exact(each.qty)) for each in order.targets]
        mine.breakeven, mine.hold_ms, mine.since = exact(plan.breakeven_at), plan.max_hold_ms, at_ms
        mine.pct, mine.start = trail and F(trail.pct), trail and exact(trail.start)
        self.orders[order.id] = mine
        taken = ask if mine.sign > 0 else bid
        beyond = 0 if mine.price is None else (taken - mine.price) * mine.sign
        if beyond <= 0 if mine.kind == "limit" else beyond >= 0:
            self._enter(mine, taken * (1 + mine.sign * SLIPPAGE), at_ms, bid if mine.sign > 0 else ask)

    def set_stop(self, market, stop, at_ms):
        held = self.held[market]
        if stop is not None and F(stop) != held.stop:
            held.stop, held.passed, held.stops = F(stop), False, [(at_ms, F(stop))]

    def amend(self, market, command, step, at_ms, bid, ask):
        held, terms = self.held[market], command.plan
        self.set_stop(market, command.stop, at_ms)
        if terms is None:
            return
        if terms.targets:
            shares = [F(each) for each in terms.target_fractions] or [F(1, len(terms.targets))] * len(terms.targets)
            rungs = sorted(zip(map(F, terms.targets), shares, strict=True), key=lambda rung: rung[0] * held.sign)
            held.targets, held.targets_since = [(p, held.qty * share // step * step) for p, share in rungs], at_ms
            if sum(shares) == 1:
                held.targets[-1] = held.targets[-1][0], None
        if terms.clear_trail:
            held.pct = held.start = held.best = None
        if terms.trail_pct:
            held.start = exact(terms.trail_from) or (held.start if held.best is None else None)
            held.pct, held.best = F(terms.trail_pct), None
        held.breakeven = None if terms.clear_breakeven else exact(terms.breakeven_at) or held.breakeven
        held.hold_ms = None if terms.clear_max_hold else terms.max_hold_ms or held.hold_ms
        if terms.trail_pct or terms.breakeven_at:
            held.plan_since = at_ms
        self._follow(market, bid if held.sign > 0 else ask, at_ms)

    def close(self, market, qty, bid, ask):
        held = self.held[market]
        self._leave(market, "market", qty or held.qty, (bid if held.sign > 0 else ask) * (1 - held.sign * SLIPPAGE))

    def cancel_all(self, market):
        self.orders = {key: order for key, order in self.orders.items() if order.market != market}

    # Prices

    def on_quote(self, market, at_ms, bid, ask):
        def fill_of(order):
            taken = ask if order.sign > 0 else bid
            beyond = (taken - order.price) * order.sign
            if order.market != market or (beyond >= 0 if order.kind == "limit" else beyond < 0):
                return None
            price = order.price if order.kind == "limit" else taken * (1 + order.sign * SLIPPAGE)
            leaving = bid if order.sign > 0 else ask
            return price, leaving, leaving

        self._trigger(market, at_ms, fill_of)
        if (held := self.held.get(market)) is not None:
            price = bid if held.sign > 0 else ask
            if held.passed or (price - held.stop) * held.sign <= 0:
                self._leave(market, "stop", held.qty, price * (1 - held.sign * SLIPPAGE))
            self._take_targets(market, price)
            if market in self.held and held.hold_ms and at_ms >= held.opened + held.hold_ms:
                self.close(market, None, bid, ask)
            self._follow(market, price, at_ms)
        self._fire(market, lambda since, sign: (bid + ask) / 2 if since <= at_ms else None)

    def on_print(self, market, at_ms, price):
        def fill_of(order):
            is_through = order.market == market and order.kind == "limit" and (order.price - price) * order.sign > 0
            return (order.price, None, price) if is_through else None

        self._trigger(market, at_ms, fill_of)
        if market in self.held and self.held[market].targets_since < at_ms:
            self._take_targets(market, price)

    def on_bar(self, market, bars, *, recovered=False):
        """`bars` are those of one minute by market, each (start, end, open, high, low, close)."""
        start, end, _, _, _, close = bar = bars[market]
        held, count = self.held.get(market), sum(order.market == market for order in self.orders.values())
        if count > 1 or (held and (count or held.passed or (held.hold_ms and start >= held.opened + held.hold_ms))):
            self.on_open(market, bar, recovered=recovered)
        self._bar_fills(market, bars, recovered)
        if (held := self.held.get(market)) and start < end and (seen := _seen(bar, held.plan_since)):
            before = held.stop
            self._follow(market, _extreme(seen, held.sign), end)
            held.passed = held.passed or (held.stop != before and (close - held.stop) * held.sign <= 0)
        self._fire(market, lambda since, sign: _seen(bar, since) and _extreme(_seen(bar, since), sign))

    def on_open(self, market, bar, *, recovered=False):
        self._bar_fills(market, {market: (bar[0], bar[0], *[bar[2]] * 4)}, recovered)

    def before_command(self, market, bar):
        self.on_open(market, bar)
        self._fire(market, lambda since, sign: bar[2])

    def _bar_fills(self, market, bars, recovered):
        def fill_of(order):
            if order.market not in bars or (seen := _seen(bars[order.market], order.since)) is None:
                return None
            if order.kind == "limit":
                price = first = order.price if (order.price - _extreme(seen, -order.sign)) * order.sign > 0 else None
            else:
                first = _stop_price(seen, order.sign, order.price)
                price = first and first * (1 + order.sign * SLIPPAGE)
            whole = bars[order.market]
            return price and (price, first, (order.stop and _stop_price(whole, -order.sign, order.stop)) or whole[5])

        start, end, opening, *_ = bar = bars[market]
        if recovered:
            self.orders = {key: each for key, each in self.orders.items() if not fill_of(each)}
        filled = self._trigger(market, end, fill_of)
        if (held := self.held.get(market)) is None or end < held.sized:
            return
        since = filled.since if filled and filled.intent == "entry" else held.stops[-1][0]
        stood = [stop for at_ms, stop in held.stops if at_ms <= start]
        price = _stop_price(bar, -held.sign, stood[-1]) if stood and start < since <= end else None
        if price is None and (seen := _seen(bar, since)):
            price = seen[2] if held.passed else _stop_price(seen, -held.sign, held.stop)
        if (recovered or not (filled or held.opened >= start)) and (seen := _seen(bar, held.targets_since)):
            self._take_targets(market, price or _extreme(seen, held.sign))
        if price is not None and market in self.held:
            self._leave(market, "stop", held.qty, price * (1 - held.sign * SLIPPAGE))
        if market in self.held and not recovered and held.hold_ms and start >= held.opened + held.hold_ms:
            self.close(market, None, opening, opening)

    # Shared by all prices

    def _trigger(self, market, at_ms, fill_of):
        """`fill_of` gives an order's fill price, the first quote for its trail, and the price that it ends at."""

        def result(order):
            price, _, last = fill_of(order)
            return (last - price) * order.sign * order.qty

        filled = None
        here = [order for order in self.orders.values() if order.market == market]
        for order in sorted(here, key=lambda o: (o.kind, o.price * o.sign * (-1 if o.kind == "limit" else 1))):
            if order.id not in self.orders or not fill_of(order):
                continue
            if order.intent == "add":
                held = self.held[market]
                ends = [price for price, qty in held.targets if qty is None and (order.price - price) * held.sign >= 0]
                if ends or held.passed or (order.price - held.stop) * held.sign <= 0:
                    continue
            elif any(fill_of(other) and result(other) < result(order) for other in self._pair(order)):
                continue
            if order.id in self.refused:
                del self.orders[order.id]
            else:
                price, first, _ = fill_of(order)
                self._enter(filled := order, price, at_ms, first)
        return filled

    def _pair(self, order):
        return [other for other in self.orders.values() if order.oco == other.id or other.oco == order.id]

    def _enter(self, order, price, at_ms, first_quote):
        for each in (order, *self._pair(order)):
            del self.orders[each.id]
        self.log.append((order.market, order.intent, order.qty, price))
        if order.intent == "add":
            held = self.held[order.market]
            held.entry = (held.entry * held.qty + price * order.qty) / (held.qty + order.qty)
            held.qty, held.sized = held.qty + order.qty, at_ms
            return
        self.held[order.market] = held = SimpleNamespace(**vars(order), entry=price, best=None, passed=False)
        held.opened = held.sized = held.targets_since = held.plan_since = at_ms
        held.stops, held.targets = [(at_ms, order.stop)], list(order.targets)
        if first_quote is not None:
            self._follow(order.market, first_quote, at_ms)

    def _leave(self, market, kind, qty, price):
        self.log.append((market, kind, qty, price))
        self.held[market].qty -= qty
        if not self.held[market].qty:
            del self.held[market]
            self.cancel_all(market)

    def _take_targets(self, market, price):
        while (held := self.held.get(market)) and held.targets and (price - held.targets[0][0]) * held.sign > 0:
            level, qty = held.targets.pop(0)
            self._leave(market, "target", min(qty or held.qty, held.qty), level)

    def _follow(self, market, price, at_ms):
        if (held := self.held.get(market)) is None:
            return
        sign, stops = held.sign, []
        is_better = held.best is not None and (price - held.best) * sign > 0
        if held.pct and (is_better or (held.best is None and (held.start is None or (price - held.start) * sign >= 0))):
            held.best = price
            stops.append(on_tick(market, price * (1 - sign * held.pct / 100), up=sign > 0))
        even = on_tick(market, held.entry, up=sign > 0)
        if held.breakeven and (price - held.breakeven) * sign >= 0 and (price - even) * sign > 0:
            held.breakeven = None
            stops.append(even)
        for stop in stops:
            if (stop - held.stop) * sign >= 0:
                held.stop = stop
                held.stops.append((at_ms, stop))

    def _fire(self, market, price_since):
        for key, (where, sign, level, since) in list(self.alerts.items()):
            if where == market and (price := price_since(since, sign)) and (price - level) * sign >= 0:
                del self.alerts[key]
                self.log.append((key,))


def _seen(bar, since):
    start, end, *_, close = bar
    return bar if since <= start else None if since > end else (start, end, *[close] * 4)


def _extreme(bar, sign):
    return bar[3] if sign > 0 else bar[4]


def _stop_price(bar, sign, level):
    """Where an order that buys (1) or sells (-1) once `level` is reached would fill."""
    return max(level * sign, bar[2] * sign) * sign if (_extreme(bar, sign) - level) * sign >= 0 else None
