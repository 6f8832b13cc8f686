"""Filling at the cycle's price: one price in each market for every contestant, however long its model thinks."""

from collections.abc import Iterable
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from app.engine.events import Entry, OrderFilled
from app.engine.fills import CYCLE_CHANNEL
from app.engine.markets import Market
from app.engine.prices import Quote
from app.engine.refusal import Code, Refusal
from app.engine.times import rfc3339

_MOST_SESSIONS_AHEAD = 10


class Cycle(Struct, frozen=True):
    """The mids that were fixed, all at once, for the cycle that began at `start_ms`.

    `overtaken` holds each agent and market with a fill at a live price since. For that agent the cycle's price lies
    in the past, and going back to it again and again would make money from nothing.
    """

    start_ms: int
    fixed_ms: int
    prices: dict[str, Decimal]
    overtaken: frozenset[tuple[int, str]] = frozenset()

    def after(self, entries: Iterable[Entry]) -> "Cycle":
        """This same object, unless one of the entries is a fill at a live price."""
        live = {
            (entry.agent, event.order.market)
            for entry in entries
            if isinstance(event := entry.event, OrderFilled) and event.order.fill and event.order.fill.basis != "cycle"
        }
        return self if live <= self.overtaken else replace(self, overtaken=self.overtaken | live)

    def quote_for(self, agent: int, market: Market, cycle_ms: int) -> Quote:
        if (price := self.prices.get(market.key)) is None:
            cause = "it was closed or had no fresh quote when this cycle began, so it has no price in this cycle"
        elif (agent, market.key) in self.overtaken:
            cause = "a stop, target or waiting entry of yours has filled there since this cycle's price was fixed"
        else:
            return Quote(market.key, self.fixed_ms, price, price, CYCLE_CHANNEL)
        raise Refusal(
            Code.NO_CYCLE_PRICE,
            f"You cannot trade {market.instrument.symbol} now: {cause}. Nothing changed.",
            hint=f"{next_chance(market, self.start_ms + cycle_ms, cycle_ms)} Stops and targets can still be moved.",
        )


def next_chance(market: Market, from_ms: int, cycle_ms: int) -> str:
    """A sentence on the first cycle that begins while the market is open."""
    for _ in range(_MOST_SESSIONS_AHEAD):
        start_ms = from_ms + -from_ms % cycle_ms
        if (reopens_ms := market.closed_until_ms(start_ms)) is None:
            return f"It can be traded in the cycle that begins at {rfc3339(start_ms)}."
        from_ms = reopens_ms
    return "No cycle of this league begins during its trading hours."
