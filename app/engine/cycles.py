"""Filling at the cycle's price: one price in each market for every contestant, however long its model thinks."""

from collections.abc import Iterable
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from app.engine.events import LedgerEntry, OrderFilled
from app.engine.fills import CYCLE_CHANNEL
from app.engine.markets import Market
from app.engine.prices import Quote
from app.engine.refusal import Code, Refusal
from app.engine.times import rfc3339

_MOST_SESSIONS_AHEAD = 10


class Cycle(Struct, frozen=True):
    """The mids fixed for the cycle that began at `start_ms`: all at `fixed_ms`, except those in `late_ms`.

    `overtaken` has each (agent, market) that has filled at a live price since. That agent may no longer trade there
    at the cycle's older price, or it could switch between the two prices for a risk-free profit.
    """

    start_ms: int
    fixed_ms: int
    prices: dict[str, Decimal]
    overtaken: frozenset[tuple[int, str]] = frozenset()
    late_ms: dict[str, int] = {}

    def snapshot_prices(self) -> dict[str, Decimal]:
        return {key: price for key, price in self.prices.items() if key not in self.late_ms}

    def priced_ms(self, key: str) -> int:
        return self.late_ms.get(key, self.fixed_ms)

    def with_late(self, prices: dict[str, Decimal], at_ms: int) -> "Cycle":
        """Adds prices for markets that were closed or stale when the others were fixed, or have split since."""
        return replace(
            self,
            prices=self.prices | prices,
            overtaken=frozenset(each for each in self.overtaken if each[1] not in prices),
            late_ms=self.late_ms | dict.fromkeys(prices, at_ms),
        )

    def without(self, key: str) -> "Cycle":
        return replace(self, prices={each: price for each, price in self.prices.items() if each != key})

    def after(self, entries: Iterable[LedgerEntry]) -> "Cycle":
        """Adds any live-price fills among these ledger entries to `overtaken`. Returns `self` if none is new."""
        live = {
            (entry.agent, event.order.market)
            for entry in entries
            if isinstance(event := entry.event, OrderFilled) and event.order.fill and event.order.fill.basis != "cycle"
        }
        return self if live <= self.overtaken else replace(self, overtaken=self.overtaken | live)

    def quote_for(self, agent: int, market: Market, cycle_ms: int, *, as_in_snapshot: bool) -> Quote:
        if (agent, market.key) in self.overtaken:
            cause = "a stop, target or waiting entry of yours has filled there since this cycle's price was fixed"
            hint = "Stops and targets can still be moved. To close a position at the live price, amend max_hold to 1."
        elif as_in_snapshot and market.key in self.late_ms:
            cause = "its price in this cycle was fixed after the snapshot's, which does not hold it"
            hint = "Or leave out snapshot_id, to trade now at the cycle_price in GET /api/markets."
        else:
            price = self.prices[market.key]
            return Quote(market.key, self.priced_ms(market.key), price, price, CYCLE_CHANNEL)
        raise Refusal(
            Code.NO_CYCLE_PRICE,
            f"You cannot trade {market.instrument.symbol} now: {cause}. Nothing changed.",
            hint=f"{next_chance(market, self.start_ms + cycle_ms, cycle_ms)} {hint}",
        )


def next_chance(market: Market, from_ms: int, cycle_ms: int) -> str:
    """A hint that names the first cycle to begin while the market is open."""
    for _ in range(_MOST_SESSIONS_AHEAD):
        start_ms = from_ms + -from_ms % cycle_ms
        if (reopens_ms := market.closed_until_ms(start_ms)) is None:
            return f"The next snapshot with a price for it is that of {rfc3339(start_ms)}."
        from_ms = reopens_ms
    return "No cycle of this league begins during its trading hours, so no snapshot has a price for it."
