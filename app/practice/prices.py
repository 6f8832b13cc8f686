"""An episode's prices, under the names, times and scales that its run shows."""

from decimal import Decimal
from typing import Any

import numpy as np
from msgspec import Struct

from app.engine.fills import BAR_CHANNEL
from app.engine.money import ONE
from app.engine.prices import Bar, Instrument, Quote, Settlement, split_market
from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS, floor_ms
from app.market.increments import usual_tick
from app.market.joining import joined
from app.market.series import CLOSE, OPEN, Series
from app.practice.bar_cache import BarCache
from app.practice.episode import MASKED_TICK, Episode, EpisodeMarket
from app.venues.registry import spec_of
from app.venues.source import FundingOutlook

_NO_TIMES, _NO_TICKS, _NO_VOLUMES = np.empty(0, np.int64), np.empty((0, 4), np.int64), np.empty(0)


class Spot(Struct, frozen=True):
    """All that is known of a market as a minute begins. `opening` is None in a gap, and at the episode's end."""

    instrument: Instrument
    last_close: Quote | None
    opening: Quote | None
    outlook: FundingOutlook

    @property
    def quote(self) -> Quote | None:
        return self.opening or self.last_close

    def opening_bar(self) -> Bar | None:
        if (quote := self.opening) is None:
            return None
        return Bar(quote.market, quote.at_ms, quote.at_ms, quote.bid, quote.bid, quote.bid, quote.bid, Decimal(0))


class EpisodePrices:
    """It also knows the future: what an agent may see comes through `RunMarkets`. Times are the run's own."""

    def __init__(self, episode: Episode, cache: BarCache) -> None:
        self.episode = episode
        self.markets = {each.shown_as: each for each in episode.markets}
        self._cache, self._edition = cache, cache.new_edition()
        # Each market's instrument, with the real time up to which its tick was read.
        self._instruments: dict[str, tuple[int, Instrument]] = {}

    async def series(self, key: str, start_ms: int, end_ms: int, interval_ms: int = MINUTE_MS) -> Series:
        """The whole bars within the span, and its settlements."""
        market, shift_ms = self.markets[key], self.episode.shift_ms
        start_ms = max(start_ms - shift_ms, market.first_ms)
        start_ms, end_ms = start_ms + -start_ms % interval_ms, floor_ms(end_ms - shift_ms, interval_ms)
        real = await self._real(market, start_ms, end_ms, MINUTE_MS if interval_ms % HOUR_MS else HOUR_MS)
        if real is None:
            return Series(self._instrument(market, ONE), _NO_TIMES, _NO_TICKS, _NO_VOLUMES, (), interval_ms)
        return self.shown(key, real.resampled(interval_ms))

    def shown(self, key: str, real: Series) -> Series:
        if not self.episode.is_masked:
            return real
        market, shift_ms = self.markets[key], self.episode.shift_ms
        ticks = np.maximum(1, np.rint(_floats(real, real.ticks) * _scale(market))).astype(np.int64)
        settlements = tuple(
            Settlement(key, each.at_ms + shift_ms, each.rate, _masked(market, float(each.price)), each.price_basis)
            for each in real.settlements
        )
        volume, instrument = real.volume * float(market.volume_factor), self._instrument(market, MASKED_TICK)
        return Series(instrument, real.start_ms + shift_ms, ticks, volume, settlements, real.interval_ms)

    async def spots(self, now_ms: int) -> dict[str, Spot]:
        return {key: await self._spot(market, now_ms) for key, market in self.markets.items()}

    async def _spot(self, market: EpisodeMarket, now_ms: int) -> Spot:
        real_ms = now_ms - self.episode.shift_ms
        # Each day of an episode has a bar, so the last one is today's or yesterday's.
        days = await self._cache.days(self._edition, market.market, MINUTE_MS, real_ms - DAY_MS, real_ms + 1)
        last_close = opening = None
        for day in reversed(days):
            row = int(day.start_ms.searchsorted(real_ms))
            if row < len(day) and day.start_ms[row] == real_ms and now_ms < self.episode.end_ms:
                opening = self._quote(market, day, row, OPEN)
            if row:
                last_close = self._quote(market, day, row - 1, CLOSE)
                break
        settled = [each for day in days for each in day.settlements if each.at_ms <= real_ms]
        outlook = _outlook(market, settled[-2:], now_ms, self.episode.shift_ms)
        return Spot(await self._instrument_at(market, real_ms), last_close, opening, outlook)

    def _quote(self, market: EpisodeMarket, day: Series, row: int, column: int) -> Quote:
        ticks = int(day.ticks[row, column])
        price = _masked(market, _floats(day, ticks)) if self.episode.is_masked else ticks * day.instrument.tick
        at_ms = int(day.start_ms[row]) + self.episode.shift_ms + (MINUTE_MS - 1 if column == CLOSE else 0)
        return Quote(market.shown_as, at_ms, price, price, BAR_CHANNEL)

    async def _instrument_at(self, market: EpisodeMarket, real_ms: int) -> Instrument:
        """A stored tick may come from later prices. This one is read from a day of bars, or from those so far."""
        until_ms = 0 if self.episode.is_masked else min(real_ms, market.tick_from_ms + DAY_MS)
        if (known := self._instruments.get(market.market)) is None or known[0] != until_ms:
            day = until_ms and await self._real(market, floor_ms(market.tick_from_ms, DAY_MS), until_ms + 1, MINUTE_MS)
            instrument = self._instrument(market, _tick_of(day, until_ms) if day else MASKED_TICK)
            known = self._instruments[market.market] = until_ms, instrument
        return known[1]

    def _instrument(self, market: EpisodeMarket, tick: Decimal) -> Instrument:
        return Instrument(*split_market(market.shown_as), tick, market.step, market.step, market.min_notional)

    async def _real(self, market: EpisodeMarket, start_ms: int, end_ms: int, interval_ms: int) -> Series | None:
        if start_ms >= end_ms:
            return None
        days = await self._cache.days(self._edition, market.market, interval_ms, start_ms, end_ms)
        if not days:
            return None
        days[0] = days[0].between(start_ms, end_ms)
        days[-1] = days[-1].between(start_ms, end_ms)
        return joined(days) if len(days) > 1 else days[0]


def _floats(series: Series, ticks: Any) -> Any:
    """The floats nearest to the prices, and so the same whatever tick they are stored in."""
    numerator, denominator = series.instrument.tick.as_integer_ratio()
    return ticks * float(numerator) / denominator


def _scale(market: EpisodeMarket) -> float:
    return float(market.price_factor / MASKED_TICK)


def _masked(market: EpisodeMarket, price: float) -> Decimal:
    return max(1, round(price * _scale(market))) * MASKED_TICK


def _tick_of(series: Series, until_ms: int) -> Decimal:
    """From the bars before `until_ms`, and the open of the last."""
    return usual_tick(np.append(series.between(0, until_ms).ticks, series.ticks[-1, OPEN]), series.instrument.tick)


def _outlook(market: EpisodeMarket, settled: list[Settlement], now_ms: int, shift_ms: int) -> FundingOutlook:
    """The last rate that was settled. The next time follows from the last two, not from what came later."""
    if not settled:
        return FundingOutlook()
    last = settled[-1]
    period_ms = last.at_ms - settled[0].at_ms or spec_of(split_market(market.market)[0]).funding_interval_ms
    last_ms = last.at_ms + shift_ms
    return FundingOutlook(last.rate, last_ms + floor_ms(now_ms - last_ms, period_ms) + period_ms if period_ms else None)
