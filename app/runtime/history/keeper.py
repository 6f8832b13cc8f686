"""Fills one venue's part of the price history, a request at a time, with what the league's other work leaves over."""

import asyncio
import logging
from decimal import Decimal
from enum import IntEnum
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import astuple, replace

from app.backoff import Backoff
from app.clock import Clock
from app.concurrency import loop_time
from app.engine.markets import Market
from app.engine.prices import Bar
from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS, floor_ms, rfc3339
from app.market.candles import Candles
from app.market.joining import series_of
from app.runtime.feeds import Feed
from app.runtime.tasks import repeat
from app.store.db.database import Database
from app.store.identity import Prices
from app.store.queries.practice import oldest_practised_ms
from app.store.queries.price_fetches import (
    Fetched,
    days_before,
    delete_days,
    fetched_spans,
    forget_fetches_before,
    save_fetched,
)
from app.venues.common.priorities import HISTORY, HISTORY_TRICKLE, Priority
from app.venues.registry import spec_of
from app.venues.source import SourceError

log = logging.getLogger(__name__)

_IDLE_S = 2.0
# Between two steps, so that reading a venue's answers takes only a part of the processor's time.
_REST_S = 0.05
# A venue needs a moment to finish a bar.
_FINISHING_MS = 2 * SECOND_MS
# The latest bars and rates are read again, in case the venue has corrected them or was late.
_BARS_OVERLAP_MS = 5 * MINUTE_MS
_RATES_OVERLAP_MS = 8 * HOUR_MS
_DAYS_DELETED_AT_ONCE = 50
# Days that an open practice run needs are spared, but not for ever: new runs could keep choosing them.
_RUN_WARM_UP_MS, _LONGEST_REPRIEVE_MS = 2 * DAY_MS, 30 * DAY_MS

# At a tight limit. The snapshots' fetches usually keep the history more recent than this at no cost.
_TIGHT_PERIOD_MS = 15 * MINUTE_MS
# With more markets held, their funding or owed bars may need all of the limit that the snapshots leave.
_MOST_HELD = 20
# The limit's window must be clear when the hour's funding and bars fall due, and after an outage.
_BEFORE_THE_HOUR_MS, _AFTER_THE_HOUR_MS, _AFTER_TROUBLE_S = 3 * MINUTE_MS, 10 * SECOND_MS, 120
# So many minutes of bars weigh no more than the trickle allows.
_TRICKLE_MS = 170 * MINUTE_MS

_BACKOFF = Backoff(30, 3600)
# About three hours of attempts.
_MOST_FAILURES = 10


class _Kind(IntEnum):
    """In the order of their urgency."""

    HELD_BARS = 0
    NEW_BARS = 1
    NEW_RATES = 2
    OLD_BARS_AND_RATES = 3


class _Step(NamedTuple):
    """`after` is what has been fetched once it is done."""

    kind: _Kind
    market: Market
    start_ms: int
    end_ms: int
    after: Fetched

    def place(self) -> tuple[int, int]:
        """The market that is furthest behind goes first, and old days are filled in from the newest."""
        if self.kind is _Kind.OLD_BARS_AND_RATES:
            return self.kind, -self.end_ms
        return min(self.kind, _Kind.NEW_BARS), self.start_ms


class _Failures(Struct):
    count: int = 0
    retry_s: float = 0.0
    # How many answers the venue had given at the last failure.
    answers: int = 0


class HistoryKeeper:
    def __init__(self, feed: Feed, candles: Candles, database: Database, clock: Clock, prices: Prices, days: int):
        self._feed, self._candles, self._database, self._clock = feed, candles, database, clock
        self._spec = spec_of(feed.venue)
        self._label = f"recorded {self._spec.title} prices" if prices.kind == "live" else prices.label
        self._has_limit = prices.kind == "live" and self._spec.has_tight_limit
        self._depth_ms = self._spec.minute_bars_kept_ms if prices.kind == "live" else None
        self._kept_ms = days * DAY_MS
        self._fetched: dict[str, Fetched] = {}
        self._pruned_ms: int | None = None
        self._failures: dict[tuple[str, _Kind], _Failures] = {}
        self._answers = 0
        self._is_failing = False
        self._troubled_until_s = 0.0

    async def run(self) -> None:
        # Another engine may have run since this one last did.
        self._pruned_ms = None
        await repeat(f"The {self._feed.venue} price history", _IDLE_S, self._catch_up)

    async def _catch_up(self) -> None:
        while markets := [market for market in self._feed.markets() if market.in_use]:
            now_ms = self._clock.now_ms()
            await self._prune(floor_ms(now_ms - self._kept_ms, DAY_MS))
            priority = self._priority(markets, now_ms)
            due = (step for market in markets for step in self._steps(market, now_ms, priority) if self._may_try(step))
            if (step := min(due, key=_Step.place, default=None)) is None:
                return
            await self._take(step, priority)
            await asyncio.sleep(_REST_S)

    async def _prune(self, before_ms: int) -> None:
        """In every market, listed or not."""
        if self._pruned_ms == before_ms:
            return
        await self._database.write(forget_fetches_before, before_ms)
        self._fetched = await self._database.read(fetched_spans)
        practised_ms = await self._database.read(oldest_practised_ms, before_ms - _LONGEST_REPRIEVE_MS)
        await self._delete(before_ms if practised_ms is None else min(before_ms, practised_ms - _RUN_WARM_UP_MS))
        self._pruned_ms = before_ms

    async def _delete(self, before_ms: int, market: str | None = None) -> None:
        old = await self._database.read(days_before, before_ms, market)
        for start in range(0, len(old), _DAYS_DELETED_AT_ONCE):
            await self._database.write(delete_days, old[start : start + _DAYS_DELETED_AT_ONCE])

    def _priority(self, markets: list[Market], now_ms: int) -> Priority:
        """Weight stays spent for a minute, so going last in the queue is not enough to delay nothing."""
        held = sum(bool(market.triggers.by_agent) for market in markets)
        if any(market.debts for market in markets) or (held and not self._feed.connected):
            self._troubled_until_s = loop_time() + _AFTER_TROUBLE_S
        is_near_the_hour = (now_ms + _BEFORE_THE_HOUR_MS) % HOUR_MS < _BEFORE_THE_HOUR_MS + _AFTER_THE_HOUR_MS
        is_needed = held > _MOST_HELD or is_near_the_hour or loop_time() < self._troubled_until_s
        return HISTORY_TRICKLE if self._has_limit and is_needed else HISTORY

    def _steps(self, market: Market, now_ms: int, priority: Priority) -> list[_Step]:
        closed_ms = floor_ms(now_ms - _FINISHING_MS, MINUTE_MS)
        oldest_ms = floor_ms(now_ms - self._kept_ms, DAY_MS)
        if self._depth_ms is not None:
            oldest_ms = max(oldest_ms, closed_ms - self._depth_ms)
        longest_ms = _TRICKLE_MS if priority == HISTORY_TRICKLE else self._depth_ms or DAY_MS
        fetched = self._fetched.get(market.key)
        if fetched is None or fetched.until_ms < min(oldest_ms, closed_ms):
            # A new market, or one that was away for too long to be joined up.
            fetched = self._fetched[market.key] = Fetched(closed_ms, closed_ms, closed_ms)
        elif fetched.until_ms > now_ms:
            # The clock was set back, so the venue may have been asked about times that had not come.
            fetched = self._fetched[market.key] = Fetched(*(min(each, closed_ms) for each in astuple(fetched)))
        steps = []

        start_ms = max(oldest_ms, fetched.until_ms - _BARS_OVERLAP_MS)
        if (held_ms := min(closed_ms, self._candles.minutes_held_until_ms(market.key, start_ms))) > fetched.until_ms:
            steps.append(_Step(_Kind.HELD_BARS, market, start_ms, held_ms, replace(fetched, until_ms=held_ms)))
        elif closed_ms - fetched.until_ms >= (_TIGHT_PERIOD_MS if self._has_limit else MINUTE_MS):
            end_ms = min(closed_ms, start_ms + longest_ms)
            steps.append(_Step(_Kind.NEW_BARS, market, start_ms, end_ms, replace(fetched, until_ms=end_ms)))

        if self._spec.funding_interval_ms and floor_ms(fetched.until_ms - 1, HOUR_MS) >= fetched.rates_ms:
            start_ms = max(fetched.from_ms, fetched.rates_ms - _RATES_OVERLAP_MS)
            end_ms = min(fetched.until_ms, start_ms + DAY_MS)
            steps.append(_Step(_Kind.NEW_RATES, market, start_ms, end_ms, replace(fetched, rates_ms=end_ms)))

        if (end_ms := fetched.from_ms) > oldest_ms:
            start_ms = max(oldest_ms, floor_ms(end_ms - 1, DAY_MS) if longest_ms == DAY_MS else end_ms - longest_ms)
            steps.append(_Step(_Kind.OLD_BARS_AND_RATES, market, start_ms, end_ms, replace(fetched, from_ms=start_ms)))
        return steps

    def _may_try(self, step: _Step) -> bool:
        failures = self._failures.get((step.market.key, step.kind))
        return failures is None or failures.retry_s <= loop_time()

    async def _take(self, step: _Step, priority: Priority) -> None:
        try:
            bars, rates = await self._fetch(step, priority)
            step = await self._from_last_split(step)
        except SourceError as error:
            if not self._gives_up(step, error):
                return
            bars, rates = [], {}
        self._failures.pop((step.market.key, step.kind), None)
        whole = [bar for bar in bars if step.start_ms <= bar.start_ms < step.end_ms and not bar.start_ms % MINUTE_MS]
        series = await asyncio.to_thread(series_of, step.market.instrument, whole)
        await self._database.write(save_fetched, series, rates, self._label, step.after)
        self._fetched[step.market.key] = step.after

    async def _fetch(self, step: _Step, priority: Priority) -> tuple[list[Bar], dict[int, Decimal]]:
        if step.kind is _Kind.HELD_BARS:
            return self._candles.minutes_held(step.market.key, step.start_ms), {}
        source, symbol, span = self._feed.source, step.market.instrument.symbol, (step.start_ms, step.end_ms - 1)
        bars = [] if step.kind is _Kind.NEW_RATES else await source.bars(symbol, "1m", *span, priority=priority)
        wants_rates = step.kind is _Kind.NEW_RATES or (step.kind is _Kind.OLD_BARS_AND_RATES and bars)
        rates = await source.funding_rates(symbol, *span, priority) if wants_rates else {}
        self._answers += 1
        if not self._failures.keys() - {(step.market.key, step.kind)}:
            self._is_failing = False
        return bars, rates

    async def _from_last_split(self, step: _Step) -> _Step:
        """Bars from before a split are in other shares, so the history begins again there."""
        hours, market = self._spec.hours, step.market
        if hours is None or hours.last_open_ms(step.end_ms - 1) < step.start_ms:
            return step
        if not (splits := await self._feed.source.splits(market.instrument.symbol, step.start_ms - 1, step.end_ms - 1)):
            return step
        await self._delete(splits[-1].at_ms, market.key)
        return step._replace(start_ms=splits[-1].at_ms, after=replace(step.after, from_ms=0))

    def _gives_up(self, step: _Step, error: SourceError) -> bool:
        """A span becomes a gap once it has failed for hours while the venue answered other requests."""
        failures = self._failures.setdefault((step.market.key, step.kind), _Failures())
        if not failures.count or failures.answers != self._answers:
            failures.count += 1
        failures.answers, failures.retry_s = self._answers, loop_time() + _BACKOFF.pause_s(failures.count)
        span = f"{step.market.key} from {rfc3339(step.start_ms)} to {rfc3339(step.end_ms)}"
        if failures.count >= _MOST_FAILURES:
            log.warning("The price history leaves a gap in %s: %s", span, error)
        elif not self._is_failing:
            log.warning("The price history waits for %s: %s", span, error)
        self._is_failing = True
        return failures.count >= _MOST_FAILURES
