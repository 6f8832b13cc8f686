"""A run's clock and market data. Nothing that they give is from after the run's time."""

from collections.abc import Mapping
from decimal import Decimal

from msgspec import Struct

from app.clock import Clock, Machine
from app.engine.prices import Bar, Instrument, split_market
from app.engine.times import INTERVALS_MS, MINUTE_MS, floor_ms
from app.market.series import Series
from app.practice.prices import EpisodePrices, Spot
from app.runtime.command_gateway import MarketStatus, VenueStatus
from app.store.queries.marks import Basket

NO_BAR = "the price history has no bar for this minute"

_ENDED = "the run has ended"
_INDEX_UNIT = Decimal("1e-10")


class Moment(Struct, frozen=True):
    now_ms: int
    has_ended: bool
    spots: dict[str, Spot]


class RunMarkets:
    """The run's `MarketData`. It is empty until the first `show`."""

    def __init__(self, prices: EpisodePrices) -> None:
        self.episode = prices.episode
        self.moment = Moment(self.episode.start_ms, False, {})
        self.venue_names = tuple(dict.fromkeys(split_market(key)[0] for key in prices.markets))
        self._prices = prices
        self._instruments: dict[str, Instrument] = {}
        self._mids: dict[str, Decimal] = {}
        self._first_mids: dict[str, Decimal] = {}

    async def show(self, moment: Moment) -> None:
        self._first_mids = self._first_mids or mids_of(await self._prices.spots(self.episode.start_ms))
        self.moment, self._mids = moment, mids_of(moment.spots)
        if (instruments := {key: spot.instrument for key, spot in moment.spots.items()}) != self._instruments:
            self._instruments = instruments

    def basket(self, mids: Mapping[str, Decimal] | None = None) -> Basket:
        """Buy and hold is equal parts of the run's markets. Both halves of the basket are what $1 of that is worth."""
        mids = self._mids if mids is None else mids
        growths = [mids[key] / first for key, first in self._first_mids.items() if key in mids]
        value = (sum(growths, Decimal(0)) / len(growths)).quantize(_INDEX_UNIT) if growths else None
        return Basket(value, value)

    async def series(self, market: str, start_ms: int, end_ms: int, interval_ms: int = MINUTE_MS) -> Series:
        """The bars of the span that have closed."""
        return await self._prices.series(market, start_ms, min(end_ms, self.moment.now_ms), interval_ms)

    # MarketData

    def instruments(self) -> Mapping[str, Instrument]:
        return self._instruments

    def mids(self) -> Mapping[str, Decimal]:
        return self._mids

    def market(self, key: str) -> MarketStatus | None:
        if (spot := self.moment.spots.get(key)) is None:
            return None
        why_stale = _ENDED if self.moment.has_ended else NO_BAR if spot.opening is None else None
        return MarketStatus(spot.instrument, True, spot.quote, why_stale, spot.outlook)

    def venues(self) -> list[VenueStatus]:
        statuses = []
        for venue in self.venue_names:
            spots = [spot for spot in self.moment.spots.values() if spot.instrument.venue == venue]
            closed = len(spots) if self.moment.has_ended else 0
            tradable = 0 if closed else sum(spot.opening is not None for spot in spots)
            statuses.append(VenueStatus(venue, True, None, len(spots), tradable, closed))
        return statuses

    def clock_is_slow(self) -> bool:
        return False

    def writes_are_failing(self) -> bool:
        return False

    def accounts_set_aside(self) -> int:
        return 0

    async def candles(
        self, key: str, interval: str, limit: int, reader: str | None = None, end_ms: int | None = None
    ) -> list[Bar]:
        interval_ms = INTERVALS_MS[interval]
        until_ms = floor_ms(self.moment.now_ms, interval_ms)
        if end_ms is not None:
            until_ms = min(until_ms, end_ms + -end_ms % interval_ms)
        return (await self.series(key, until_ms - limit * interval_ms, until_ms, interval_ms)).bars()


class RunClock(Clock):
    def __init__(self, markets: RunMarkets, machine: Machine) -> None:
        super().__init__(machine=machine)
        self._markets = markets

    def now_ms(self) -> int:
        return self._markets.moment.now_ms


def mids_of(spots: Mapping[str, Spot]) -> dict[str, Decimal]:
    return {key: quote.bid for key, spot in spots.items() if (quote := spot.quote) is not None}
