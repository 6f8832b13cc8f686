"""A naive auditor: it reads ledger text, knows the rules as plain numbers, and shares no code with the engine.

It keeps cash as a shop would, paying for what is bought and receiving for what is sold, where the engine keeps
average prices and profits. The two must agree to within the rounding of each cash amount.
"""

import hashlib
import json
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


class Holding:
    def __init__(self, order, risk):
        self.id, self.market, self.risk, self.stop = order["position_id"], order["market"], risk, F(order["stop"])
        self.target = F(order["target"]) if "target" in order else None
        self.qty = self.cash = self.funding = F(0)
        self.sizes = []

    def size_at(self, at_ms):
        return next((qty for since_ms, qty in reversed(self.sizes) if since_ms < at_ms), 0)


class Audit:
    """One agent's books, from its ledger alone."""

    def __init__(self):
        self.seq, self.hash = 0, "0" * 64
        self.cash = F(0)
        self.open, self.waiting, self.everything = {}, {}, {}
        self.funded = set()
        self.halted_until_ms, self.bust, self.frozen = 0, False, False

    @property
    def slack(self):
        return (self.seq + 10) * CASH_UNIT

    def equity(self, mids):
        return self.cash + sum(held.qty * mids[market] for market, held in self.open.items())

    def losses_and_values(self, mids):
        for market, held in self.open.items():
            yield loss_at(held.stop, market, held.qty, held.cash), abs(held.qty) * mids[market]
        for market, order in self.waiting.items():
            qty = F(order["qty"]) * (1 if order["side"] == "buy" else -1)
            price, rate = F(order["price"]), MAKER[venue_of(market)]
            if order["type"] == "breakout":
                price, rate = price * (1 + SLIPPAGE if qty > 0 else 1 - SLIPPAGE), TAKER[venue_of(market)]
            yield loss_at(F(order["stop"]), market, qty, -qty * price - abs(qty) * price * rate), abs(qty) * price

    def read(self, text, digest):
        entry = json.loads(text)
        assert (entry["seq"], entry["prev"]) == (self.seq + 1, self.hash)
        assert hashlib.sha256(text.encode()).hexdigest() == digest
        self.seq, self.hash = entry["seq"], digest
        getattr(self, entry["type"].replace(".", "_"))(entry["data"])
        return entry

    def account_opened(self, data):
        self.cash = F(2000)

    def order_waiting(self, data):
        market = data["order"]["market"]
        assert market not in self.open
        assert market not in self.waiting
        self.waiting[market] = data["order"]

    def order_cancelled(self, data):
        del self.waiting[data["order"]["market"]]

    def order_filled(self, data):
        order = data["order"]
        market, fill, sign = order["market"], order["fill"], 1 if order["side"] == "buy" else -1
        qty, price = F(order["qty"]), F(fill["price"])
        if fill["liquidity"] == "taker":
            assert price == (F(fill["ask"]) * (1 + SLIPPAGE) if sign > 0 else F(fill["bid"]) * (1 - SLIPPAGE))
        else:
            assert price == F(order["price"])
            assert (price - F(fill["through"])) * sign > 0
        fee = qty * price * (TAKER if fill["liquidity"] == "taker" else MAKER)[venue_of(market)]
        assert F(fill["fee"]) == round(fee, 8)

        if order["intent"] == "entry":
            assert market not in self.open
            self.waiting.pop(market, None)
            self.open[market] = self.everything[order["position_id"]] = Holding(order, F(data["risk"]))
        held = self.open[market]
        assert not held.sizes or fill["at_ms"] >= held.sizes[-1][0]
        assert order["intent"] != "exit" or qty <= abs(held.qty)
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
        held.stop, held.target = F(data["stop"]), data["target"] and F(data["target"])
        self._check_budget(data["market"])

    def trade_finished(self, data):
        trade = data["trade"]
        held = self.open.pop(trade["market"])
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
