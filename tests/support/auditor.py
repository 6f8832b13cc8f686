"""A naive auditor: it reads ledger text, knows the rules as plain numbers, and shares no code with the engine.

It keeps cash as a shop would, paying for what is bought and receiving for what is sold, where the engine keeps
average prices and profits. The two must agree to within the rounding of each cash amount.
"""

import hashlib
import json
import math
from fractions import Fraction as F

TAKER = {"bybit": F("0.00055"), "hyperliquid": F("0.00045")}
MAKER = {"bybit": F("0.0002"), "hyperliquid": F("0.00015")}
SLIPPAGE = F("0.0002")
CASH_UNIT = F(1, 10**8)


def venue_of(market):
    return market.split(":")[0]


def loss_at(stop, market, qty, cash):
    """What a trade that has moved `cash` so far and holds the signed `qty` loses by closing at its stop."""
    price = stop * (1 - SLIPPAGE if qty > 0 else 1 + SLIPPAGE)
    return max(0, -(cash + qty * price - abs(qty) * price * TAKER[venue_of(market)]))


def as_if_filled(order):
    """A waiting order's signed size, and the cash that it would move."""
    qty, venue = F(order["qty"]) * (1 if order["side"] == "buy" else -1), venue_of(order["market"])
    price, rate = F(order["price"]), MAKER[venue]
    if order["type"] == "breakout":
        price, rate = price * (1 + SLIPPAGE if qty > 0 else 1 - SLIPPAGE), TAKER[venue]
    return qty, -qty * price - abs(qty) * price * rate


class Holding:
    def __init__(self, order, risk):
        self.id, self.market, self.risk, self.stop = order["position_id"], order["market"], risk, F(order["stop"])
        self.set_plan(order)
        self.qty = self.cash = self.funding = F(0)
        self.sizes = []

    def set_plan(self, data):
        self.plan = data.get("plan", {})
        plain = [{"price": data["target"]}] if data.get("target") else []
        self.targets = [(F(each["price"]), F(each.get("qty", 0))) for each in self.plan.get("targets", plain)]

    def stop_behind(self, best):
        """The stop, once its trail has followed the price to `best`."""
        trail, sign = self.plan["trail"], 1 if self.qty > 0 else -1
        stop, tick = F(best) * (100 - sign * F(trail["pct"])) / 100, F(trail["tick"])
        if "figures" in trail:
            tick = max(tick, min(1, F(10) ** (len(str(int(stop))) - trail["figures"])))
        return max(self.stop * sign, math.ceil(stop / tick * sign) * tick) * sign

    def size_at(self, at_ms):
        return next((qty for since_ms, qty in reversed(self.sizes) if since_ms < at_ms), 0)


class Audit:
    """One agent's books, from its ledger alone."""

    def __init__(self):
        self.seq, self.hash = 0, "0" * 64
        self.cash = F(0)
        self.open, self.waiting, self.everything = {}, {}, {}
        self.funded, self.fired, self.to_cancel = set(), set(), set()
        self.halted_until_ms, self.bust, self.frozen = 0, False, False

    @property
    def slack(self):
        return (self.seq + 10) * CASH_UNIT

    def equity(self, mids):
        return self.cash + sum(held.qty * mids[market] for market, held in self.open.items())

    def waiting_in(self, market):
        return [order for order in self.waiting.values() if order["market"] == market]

    def pair_of(self, order):
        return next(
            (o for o in self.waiting.values() if o["id"] == order.get("oco") or o.get("oco") == order["id"]), None
        )

    def loss_with_adds(self, market, stop):
        held = self.open[market]
        adds = [as_if_filled(order) for order in self.waiting_in(market) if (F(order["price"]) - stop) * held.qty > 0]
        qty, cash = map(sum, zip((held.qty, held.cash), *adds, strict=True))
        return loss_at(stop, market, qty, cash)

    def losses_and_values(self, mids, stops):
        """`stops` are by market, for the ledger does not have a trail's moves."""
        for market, held in self.open.items():
            waiting = sum(F(order["qty"]) * F(order["price"]) for order in self.waiting_in(market))
            yield self.loss_with_adds(market, stops.get(market, held.stop)), abs(held.qty) * mids[market] + waiting
        for order in self.waiting.values():
            if order["intent"] == "entry" and order.get("oco") not in self.waiting:
                pair = [each for each in (order, self.pair_of(order)) if each]
                losses = [loss_at(F(each["stop"]), each["market"], *as_if_filled(each)) for each in pair]
                yield max(losses), max(F(each["qty"]) * F(each["price"]) for each in pair)

    def read(self, text, digest):
        entry = json.loads(text)
        assert (entry["seq"], entry["prev"]) == (self.seq + 1, self.hash)
        assert hashlib.sha256(text.encode()).hexdigest() == digest
        self.seq, self.hash = entry["seq"], digest
        assert not self.to_cancel or entry["type"] == "order.cancelled"
        getattr(self, entry["type"].replace(".", "_"))(entry["data"])
        return entry

    def account_opened(self, data):
        self.cash = F(2000)

    def order_waiting(self, data):
        order = data["order"]
        others = self.waiting_in(order["market"])
        if order["intent"] == "add":
            assert (order["position_id"], len(others) < 4) == (self.open[order["market"]].id, True)
        else:
            assert order["market"] not in self.open
            assert all(other["id"] == order.get("oco") for other in others)
        self.waiting[order["id"]] = order

    def order_amended(self, data):
        assert data["order"]["id"] in self.waiting
        self.waiting[data["order"]["id"]] = data["order"]

    def alert_triggered(self, data):
        alert = data["alert"]
        assert alert["id"] not in self.fired
        assert (F(data["price"]) - F(alert["price"])) * (1 if alert["when"] == "above" else -1) >= 0
        self.fired.add(alert["id"])

    def order_cancelled(self, data):
        del self.waiting[data["order"]["id"]]
        self.to_cancel.discard(data["order"]["id"])

    def order_filled(self, data):
        order = data["order"]
        market, fill, sign = order["market"], order["fill"], 1 if order["side"] == "buy" else -1
        qty, price = F(order["qty"]), F(fill["price"])
        if fill["liquidity"] == "taker":
            flat = F(fill["ask"]) * (1 + SLIPPAGE) if sign > 0 else F(fill["bid"]) * (1 - SLIPPAGE)
            # These books have endless size, but a deep one can be older or newer than the quote, and worse.
            prices = [flat, *(F(level) for level, _ in fill.get("levels", ()))]
            assert price == (max(prices) if sign > 0 else min(prices)), fill
        else:
            assert price == F(order["price"])
            assert (price - F(fill["through"])) * sign > 0
        fee = qty * price * (TAKER if fill["liquidity"] == "taker" else MAKER)[venue_of(market)]
        assert F(fill["fee"]) == round(fee, 8)

        self.waiting.pop(order["id"], None)
        if order["intent"] == "entry":
            assert market not in self.open
            self.to_cancel = {other["id"] for other in [self.pair_of(order)] if other}
            self.open[market] = self.everything[order["position_id"]] = Holding(order, F(data["risk"]))
        held = self.open[market]
        assert not held.sizes or fill["at_ms"] >= held.sizes[-1][0]
        assert order["intent"] != "exit" or qty <= abs(held.qty)
        if order["type"] == "stop":
            assert F(order["price"]) == (held.stop_behind(fill["best"]) if "best" in fill else held.stop)
        elif order["type"] == "target":
            level, share = held.targets.pop(0)
            assert (price, qty) == (level, min(share or abs(held.qty), abs(held.qty)))
        held.qty += sign * qty
        held.sizes.append((fill["at_ms"], held.qty))
        held.cash -= sign * qty * price + F(fill["fee"])
        self.cash -= sign * qty * price + F(fill["fee"])
        if order["intent"] != "exit":
            held.stop = F(order["stop"])
            self._check_budget(market)
        if order["intent"] == "entry":
            first_loss = loss_at(held.stop, market, held.qty, held.cash)
            assert abs(held.risk - max(first_loss, F(order.get("max_risk", 0)))) <= 2 * CASH_UNIT

    def position_amended(self, data):
        held = self.open[data["market"]]
        held.stop = F(data["stop"])
        held.set_plan(data)
        self._check_budget(data["market"])

    def trade_finished(self, data):
        trade = data["trade"]
        held = self.open.pop(trade["market"])
        self.to_cancel = {order["id"] for order in self.waiting_in(trade["market"])}
        assert trade["exit_reason"] != "time" or trade["closed_ms"] >= trade["opened_ms"] + held.plan["max_hold_ms"]
        assert (held.qty, F(trade["risk"])) == (0, held.risk)
        assert abs(F(trade["pnl"]) - (held.cash - held.funding)) <= self.slack

    def funding_booked(self, data):
        held, key = self.everything[data["position_id"]], (data["position_id"], data["settled_ms"])
        assert key not in self.funded
        assert F(data["qty"]) == held.size_at(data["settled_ms"]) != 0
        assert F(data["amount"]) == round(F(data["qty"]) * F(data["price"]) * F(data["rate"]), 8)
        self.funded.add(key)
        held.funding += F(data["amount"])
        self.cash -= F(data["amount"])

    def account_halted(self, data):
        assert F(data["equity"]) <= F(data["midnight_equity"]) * F("0.82")
        self.halted_until_ms = data["until_ms"]

    def account_bust(self, data):
        assert F(data["equity"]) <= 0
        self.bust = True

    def account_frozen(self, data):
        self.frozen = True

    def account_resumed(self, data):
        self.frozen = False

    def _check_budget(self, market):
        held = self.open[market]
        assert loss_at(held.stop, market, held.qty, held.cash) <= held.risk + self.slack
