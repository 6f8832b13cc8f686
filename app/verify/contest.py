"""What a contest adds to the rules of a fill: one price a cycle, and dates."""

from fractions import Fraction

from app.verify.entries import Fill, Order
from app.verify.exact import agree
from app.verify.faults import Fault, require, shown
from app.verify.rules import Rules
from app.verify.times import epoch_ms

# A fill's time may be a venue's stamp, which can be a little ahead of the league's clock.
_STAMP_TOLERANCE_MS = 1000


class Contest:
    def __init__(self) -> None:
        self.has_ended = False
        self._cycle_prices: dict[str, tuple[int, Fraction]] = {}
        self._live_fill_ms: dict[str, int] = {}

    def check_fill(self, order: Order, fill: Fill, rules: Rules | None, *, waited: bool) -> None:
        """`rules` are given for an entry order, which names those in force. Other fills keep their trade's."""
        require(not self.has_ended or order.intent == "exit", "it adds risk after the contest's end")
        require((fill.basis == "cycle") == (fill.priced_ms is not None), "only a cycle's price has a time of fixing")
        if fill.priced_ms is None:
            self._live_fill_ms[order.market] = fill.at_ms
        else:
            require(not waited and order.type not in ("stop", "target"), "what waits fills on live prices only")
            self._check_cycle_price(order.market, fill, fill.priced_ms)
        if rules is not None:
            _check_entry(fill, rules, waited=waited)

    def _check_cycle_price(self, market: str, fill: Fill, priced_ms: int) -> None:
        last_ms, price = self._cycle_prices.get(market, (0, fill.bid))
        require(
            last_ms <= priced_ms <= fill.at_ms, "its price is of an earlier cycle than the last, or of a later time"
        )
        require(self._live_fill_ms.get(market, 0) <= priced_ms, "it goes back to a price from before a live fill")
        if priced_ms == last_ms:
            agree("its cycle's price", fill.bid, price)
        self._cycle_prices[market] = priced_ms, fill.bid


def _check_entry(fill: Fill, rules: Rules, *, waited: bool) -> None:
    under, dates = f"under the rulebook {shown(rules.edition)}", rules.dates
    require(dates.start is None or fill.at_ms >= epoch_ms(dates.start), f"{under}, it is before the start")
    require(dates.end is None or fill.at_ms < epoch_ms(dates.end), f"{under}, it is after the end")
    if rules.fills.price == "book":
        require(fill.basis != "cycle", f"{under}, nothing fills at a cycle's price")
    elif fill.priced_ms is not None:
        is_current = rules.cycle_ms is None or fill.at_ms - fill.priced_ms <= rules.cycle_ms + _STAMP_TOLERANCE_MS
        require(is_current, f"{under}, its price is more than a cycle old")
    elif not waited and fill.basis != "bar":
        raise Fault(f"{under}, it should fill at the cycle's price")
