"""One market as the engine sees it: its last good quote, and whether that can be traded on."""

from collections.abc import Callable
from decimal import Decimal

from msgspec import Struct

from app.engine.debts import Debt, Gap
from app.engine.money import ONE
from app.engine.prices import BookSide, Instrument, Print, Quote
from app.engine.rulebook import Rulebook
from app.engine.times import NEVER_MS, rfc3339
from app.engine.triggers.index import TriggerIndex
from app.engine.triggers.trails import Best, Peak

_HALF = Decimal("0.5")
_ABSURD_PRICE = Decimal("1e12")
_DISCONNECTED = "its feed is not connected"


class SavedMarket(Struct, frozen=True, gc=False):
    """What is stored of a market: enough to value positions after a restart, and to know which bars were missed."""

    instrument: Instrument
    listed: bool
    quote: Quote | None = None
    seen_ms: int = 0
    split_ms: int = 0
    # One row moves all of its trailing stops, however many there are.
    peaks: tuple[Peak, ...] = ()


def is_bad(quote: Quote) -> bool:
    bid, ask = quote.bid, quote.ask
    return not (bid.is_finite() and ask.is_finite() and 0 < bid <= ask < _ABSURD_PRICE)


class Market:
    def __init__(self, state: SavedMarket, rules: Rulebook, mids: dict[str, Decimal]) -> None:
        self.key = state.instrument.market
        self.instrument = state.instrument
        self.listed = state.listed
        # For entry orders. An open position pays `trade_costs`, which a rule change does not affect.
        self.costs = rules.costs(self.key)
        self.trade_costs = rules.trade_costs
        self.is_context = rules.is_context(self.key)
        # When its exchange next opens, or None if it is open at the given time. The market's feed sets it.
        self.closed_until_ms: Callable[[int], int | None] = _always_open
        # The side of the venue's book that a taker of that sign meets, if it is from that time on. The feed sets it.
        self.read_book: Callable[[int, int], BookSide | None] = _no_book
        # The time of the latest split that has been applied.
        self.split_ms = state.split_ms
        self.triggers = TriggerIndex()
        # What each restored account's trailing stop has to catch up with.
        self.restored_bests: dict[int, list[Best]] = {}
        for peak in state.peaks:
            for agent in peak.agents:
                self.restored_bests.setdefault(agent, []).append((peak.best, peak.at_ms))
        self.quote: Quote | None = None
        # The venue's time up to which stops have been watched, by quotes or by bars.
        self.seen_ms = state.seen_ms
        # The timestamp for fills. It never decreases, so a trade's events stay in order.
        self.time_ms = state.seen_ms
        # The time of the latest accepted quote. Commands that arrived before it may fill.
        self.fresh_ms = 0
        self.fault: str | None = _DISCONNECTED
        self.interrupted = True
        # Live updates buffered after a gap, until its splits are known. None in the list is another interruption.
        self.held: list[Quote | Print | None] | None = None
        # The gaps whose bars are still to come, oldest first, and the accounts that wait for any of them.
        self.debts: list[Debt] = []
        self.waiting: set[int] = set()
        # The gaps of accounts that are set aside. They are stored, and settled after a restart.
        self.deferred_debts: list[Debt] = []
        self._mids = mids
        self._stale_after_ms = rules.stale_after_ms(state.instrument.venue)
        self._end_ms = rules.dates.end_ms or NEVER_MS
        self._near_below = ONE - rules.freshness.max_jump
        self._near_above = ONE + rules.freshness.max_jump
        self._lowest, self._highest = Decimal(0), _ABSURD_PRICE
        self._suspects: list[Quote] = []
        if state.quote is not None:
            self.show(state.quote)

    @property
    def in_use(self) -> bool:
        """A market that has dropped off the list keeps its feed until its last position or alert has gone."""
        return self.listed or bool(self.triggers.by_agent)

    def state(self) -> SavedMarket:
        return SavedMarket(self.instrument, self.listed, self.quote, self.seen_ms, self.split_ms, self.triggers.peaks())

    def why_stale(self, now_ms: int) -> str | None:
        if self.held is not None:
            return "it is not yet known whether it split while its feed was away"
        if self.fault is not None:
            return self.fault
        if now_ms >= self._end_ms:
            return "the contest has ended"
        if (reopens_ms := self.closed_until_ms(now_ms)) is not None:
            return f"its exchange is closed until {rfc3339(reopens_ms)}"
        if now_ms - self.seen_ms > self._stale_after_ms:
            return f"its book has been silent for {(now_ms - self.seen_ms) // 1000} s"
        return None

    def has_gap_before(self, at_ms: int) -> bool:
        return self.interrupted or at_ms - self.seen_ms > self._stale_after_ms

    def gap_until(self, at_ms: int) -> Gap:
        return self.gap_between(min(self.seen_ms, at_ms), at_ms)

    def gap_between(self, from_ms: int, to_ms: int) -> Gap:
        reopens_ms = self.closed_until_ms(from_ms + self._stale_after_ms)
        return Gap(self.key, from_ms, to_ms, reopens_ms is None or to_ms - reopens_ms > self._stale_after_ms)

    def unsettled_gap(self, agent: int, position_id: str) -> Gap | None:
        """The first outage during this position whose bars it has stopped waiting for."""
        for debt in self.debts:
            if (stood := debt.released.get(agent)) is not None and stood.id == position_id and debt.gap.is_outage:
                return debt.gap
        return None

    def interrupt(self) -> None:
        self.fault = _DISCONNECTED
        self.interrupted = True
        self._suspects = []

    def is_near(self, price: Decimal) -> bool:
        return self._lowest <= price <= self._highest

    def believes(self, quote: Quote) -> bool:
        """Outlier filter: a quote far from the last good mid counts only if the next is also far, on the same side."""
        if self._lowest <= quote.bid and quote.ask <= self._highest:
            return True
        if self._suspects and (self._suspects[0].bid < self._lowest) != (quote.bid < self._lowest):
            self._suspects = []
        if any(_follows(quote, suspect) for suspect in self._suspects):
            return True
        if all(suspect.channel != quote.channel for suspect in self._suspects):
            self._suspects.append(quote)
        self.fault = "its price jumped, and the next quote has yet to confirm that"
        return False

    def distrust(self) -> None:
        self.fault = "its last quote was not a sound two-sided one"
        self._suspects = []

    def accept(self, quote: Quote, now_ms: int) -> None:
        self.show(quote)
        self.seen_ms = at_ms = quote.at_ms
        # Capped at now: a timestamp slightly ahead of our clock must not look newer than a later command.
        self.fresh_ms = at_ms if at_ms < now_ms else now_ms
        self.fault = None
        self.interrupted = False
        if self._suspects:
            self._suspects = []

    def show(self, quote: Quote) -> None:
        """Values positions at this quote, without making the market tradable."""
        last, self.quote = self.quote, quote
        if quote.at_ms > self.time_ms:
            self.time_ms = quote.at_ms
        if last is None or quote.bid != last.bid or quote.ask != last.ask:
            self._mids[self.key] = mid = (quote.bid + quote.ask) * _HALF
            self._lowest, self._highest = mid * self._near_below, mid * self._near_above


def _always_open(at_ms: int) -> None:
    return None


def _no_book(sign: int, since_ms: int) -> None:
    return None


def _follows(quote: Quote, suspect: Quote) -> bool:
    """Whether `quote` confirms `suspect`. The same book on a second channel, or sent twice, does not."""
    if (quote.bid, quote.ask) != (suspect.bid, suspect.ask):
        return quote.at_ms >= suspect.at_ms
    return quote.channel == suspect.channel and quote.at_ms > suspect.at_ms
