"""What a ledger says that the market did to each trade: its fills, its stops over time, and its funding."""

from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from app.verify.entries import Amendment, Fill, Funding, LedgerEntry, Order, OrderEvent, Plan, PositionSplit, shaped
from app.verify.times import epoch_ms


class SeenPrice(NamedTuple):
    """The price that a fill says the market had."""

    seq: int
    at_ms: int
    price: float
    is_from_a_bar: bool
    # Set where the price may be from any time between this and `at_ms`.
    earliest_ms: int | None = None


class Stop(NamedTuple):
    """In force from `from_ms` until the next. A trail without a `trail_from` has started."""

    from_ms: int
    price: float
    trail_share: float | None = None
    trail_from: float | None = None


@dataclass(slots=True)
class Exposure:
    id: str
    market: str
    sign: int
    stops: list[Stop]
    # None if its funding is not to be checked.
    edition: str | None = None
    qty: Fraction = Fraction(0)
    closed_ms: int | None = None
    prices: list[SeenPrice] = field(default_factory=list)
    rates: dict[int, Fraction] = field(default_factory=dict)
    unwatched: bool = False
    last_fill_ms: int = 0

    @property
    def opened_ms(self) -> int:
        return self.stops[0].from_ms


class Exposures:
    """It may begin anywhere in a ledger, and then leaves out the trades that were open already."""

    def __init__(self) -> None:
        self.trades: dict[str, Exposure] = {}
        self.last_ms = 0

    def take(self, entry: LedgerEntry) -> None:
        at_ms = epoch_ms(entry.at)
        self.last_ms = max(self.last_ms, at_ms)
        if entry.type == "order.filled":
            self._fill(entry.seq, shaped(entry.data, OrderEvent))
        elif (trade := self.trades.get(str(entry.data.get("position_id")))) is None:
            return
        elif entry.type == "position.amended":
            amendment = shaped(entry.data, Amendment)
            trade.unwatched |= amendment.unwatched is not None
            # A bar of an outage is applied late, and must not shorten the span of a stop that was set after it.
            trade.stops.append(_stop(max(at_ms, trade.stops[-1].from_ms), amendment.stop, amendment.plan))
        elif entry.type == "position.split":
            split = shaped(entry.data, PositionSplit)
            trade.qty = split.qty
            trade.stops.append(_stop(at_ms, split.stop, split.plan))
        elif entry.type == "funding.booked":
            funding = shaped(entry.data, Funding)
            trade.rates[funding.settled_ms] = funding.rate

    def _fill(self, seq: int, event: OrderEvent) -> None:
        order, fill = event.order, event.order.fill
        if fill is None or order.position_id is None:
            return
        if order.intent == "entry" and order.stop is not None:
            stops = [_stop(fill.at_ms, order.stop, order.plan)]
            self.trades[order.position_id] = Exposure(
                order.position_id, order.market, order.sign, stops, event.rulebook
            )
        if (trade := self.trades.get(order.position_id)) is None:
            return
        seen = _seen(seq, order, fill)
        # An outage's bar that comes after the agent has traded again fills with the time of that later fill.
        is_late = fill.recovered and fill.at_ms == trade.last_fill_ms
        trade.prices.append(seen._replace(earliest_ms=trade.opened_ms) if is_late else seen)
        trade.last_fill_ms = fill.at_ms
        if order.intent == "add" and order.stop is not None:
            trade.stops.append(trade.stops[-1]._replace(from_ms=fill.at_ms, price=float(order.stop)))
        trade.qty += -order.qty if order.intent == "exit" else order.qty
        if not trade.qty:
            trade.closed_ms = fill.at_ms


def _seen(seq: int, order: Order, fill: Fill) -> SeenPrice:
    """A taker saw its side of the quote. A maker saw the price that passed it."""
    quoted = fill.ask if order.side == "buy" else fill.bid
    price = fill.through if fill.liquidity == "maker" and fill.through else quoted
    return SeenPrice(seq, fill.priced_ms or fill.at_ms, float(price), fill.basis == "bar")


def _stop(from_ms: int, price: Fraction, plan: Plan) -> Stop:
    if (trail := plan.trail) is None:
        return Stop(from_ms, float(price))
    start = float(trail.start) if trail.start and trail.best is None else None
    return Stop(from_ms, float(price), float(trail.pct / 100), start)
