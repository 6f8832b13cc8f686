"""Holds trades to minute bars and funding rates that the operator did not supply."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from fractions import Fraction
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.verify.exposures import Exposure, SeenPrice
from app.verify.faults import shown

# Bars hold traded prices. A quote can stand outside them, and a trade can pass a stop that no quote reached.
QUOTE_TOLERANCE = 0.002
BAR_TOLERANCE = 0.0005
# For the venue's and the league's stamps, and the age of a quote.
STAMP_TOLERANCE_MS = 5000
# A live league waits for the venue to publish a rate.
BOOKING_MS = 600_000

_MINUTE_MS = 60_000
_RATE_TOLERANCE = Fraction(1, 10**8)


class MarketRecord(NamedTuple):
    """One market's minute bars, and the time and rate of each funding settlement. Both are oldest first."""

    start_ms: NDArray[np.int64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    rates: Sequence[tuple[int, Decimal]]

    def rates_between(self, from_ms: int, to_ms: int) -> Sequence[tuple[int, Decimal]]:
        return self.rates[bisect_left(self.rates, (from_ms,)) : bisect_left(self.rates, (to_ms,))]


NO_RECORD = MarketRecord(np.empty(0, np.int64), np.empty(0), np.empty(0), ())


@dataclass
class MarketCheck:
    """`until_ms` is the time up to which the ledger is known to be whole."""

    until_ms: int
    pays_funding: Callable[[str], bool]
    booking_ms: int = BOOKING_MS
    faults: list[str] = field(default_factory=list)
    # A passed stop that the ledger owns up to, and what a later copy of it may yet hold.
    warnings: list[str] = field(default_factory=list)
    checked: Counter[str] = field(default_factory=Counter)
    # By market: how many fills, and how many minutes held, had no bar.
    fills_unchecked: Counter[str] = field(default_factory=Counter)
    minutes_unchecked: Counter[str] = field(default_factory=Counter)
    # By market: how many payments the record has no rate for.
    rates_unchecked: Counter[str] = field(default_factory=Counter)

    def take(self, trade: Exposure, record: MarketRecord) -> None:
        for seen in trade.prices:
            self._check_fill(trade, seen, record)
        self._check_stops(trade, record)
        if trade.edition is not None and self.pays_funding(trade.edition):
            self._check_funding(trade, record)

    def _check_fill(self, trade: Exposure, seen: SeenPrice, record: MarketRecord) -> None:
        slack_ms = 0 if seen.is_from_a_bar else STAMP_TOLERANCE_MS
        first_ms, last_ms = _minute((seen.earliest_ms or seen.at_ms) - slack_ms), _minute(seen.at_ms + slack_ms)
        rows = slice(*record.start_ms.searchsorted([first_ms, last_ms + 1]))
        if rows.stop - rows.start <= (last_ms - first_ms) // _MINUTE_MS:
            self.fills_unchecked[trade.market] += 1
            return
        self.checked["fills"] += 1
        low, high = record.low[rows].min(), record.high[rows].max()
        tolerance = BAR_TOLERANCE if seen.is_from_a_bar else QUOTE_TOLERANCE
        if not low * (1 - tolerance) <= seen.price <= high * (1 + tolerance):
            self.faults.append(
                f"entry {seen.seq}: {_named(trade)} has a fill at {seen.price:.10g}, outside its minute's range of "
                f"{low:.10g} to {high:.10g} at {_time(seen.at_ms)} by more than {tolerance:.2%}"
            )

    def _check_stops(self, trade: Exposure, record: MarketRecord) -> None:
        is_on_bars = bool(trade.prices) and all(seen.is_from_a_bar for seen in trade.prices)
        tolerance, slack_ms = (BAR_TOLERANCE, 0) if is_on_bars else (QUOTE_TOLERANCE, STAMP_TOLERANCE_MS)
        last_ms = trade.closed_ms or max(self.until_ms, int(record.start_ms[-1:].sum()) + 2 * _MINUTE_MS)
        # Only whole minutes count, and a live stop has a moment to fire after the last.
        first_ms, end_ms = _minute(trade.opened_ms + _MINUTE_MS - 1), _minute(last_ms - slack_ms)
        rows = slice(*record.start_ms.searchsorted([first_ms, max(first_ms, end_ms)]))
        starts_ms, lows, highs = record.start_ms[rows], record.low[rows], record.high[rows]
        known_ms = min(end_ms, _minute(self.until_ms))
        found = int(starts_ms.searchsorted(known_ms))
        self.checked["minutes"] += found
        self.minutes_unchecked += Counter({trade.market: max(0, known_ms - first_ms) // _MINUTE_MS - found})

        worst, best = (lows, highs) if trade.sign > 0 else (-highs, -lows)
        # A live trail follows quotes, which may not have reached a bar's best price either.
        levels = _loosest_stops(trade, starts_ms, best if is_on_bars else best - np.abs(best) * tolerance, slack_ms)
        for row in np.flatnonzero(worst < levels - np.abs(levels) * tolerance)[:1]:
            self._report_stop(trade, int(starts_ms[row]), abs(levels[row]), abs(worst[row]), tolerance)

    def _report_stop(self, trade: Exposure, at_ms: int, level: float, price: float, tolerance: float) -> None:
        words = (
            f"the stop of {_named(trade)}, {level:.10g}, was passed by more than {tolerance:.2%} at {_time(at_ms)}, "
            f"when the price reached {price:.10g}, and did not fire"
        )
        if trade.unwatched:
            self.warnings.append(f"{words}. The ledger marks the trade as unwatched")
        elif at_ms + _MINUTE_MS + STAMP_TOLERANCE_MS > self.until_ms:
            self.warnings.append(f"{words}. That is after this ledger ends, so it is a fault only in a later copy")
        else:
            self.faults.append(words)

    def _check_funding(self, trade: Exposure, record: MarketRecord) -> None:
        booked = {_minute(at_ms): rate for at_ms, rate in trade.rates.items()}
        due_by_ms = (trade.closed_ms or self.until_ms) - STAMP_TOLERANCE_MS
        for at_ms, rate in record.rates_between(
            trade.opened_ms - _MINUTE_MS, (trade.closed_ms or self.until_ms) + _MINUTE_MS
        ):
            if (paid := booked.pop(_minute(at_ms), None)) is not None:
                self.checked["settlements"] += 1
                if abs(paid - Fraction(rate)) > _RATE_TOLERANCE:
                    self.faults.append(
                        f"the settlement of {_time(at_ms)} was booked to {_named(trade)} at a rate of "
                        f"{float(paid):.8f}, and the venue's was {rate:.8f}"
                    )
            elif rate and trade.opened_ms + STAMP_TOLERANCE_MS <= at_ms <= due_by_ms:
                self.checked["settlements"] += 1
                words = (
                    f"the funding settlement of {_time(at_ms)}, at a rate of {rate:.8f}, was never booked to "
                    f"{_named(trade)}, which was open then"
                )
                if at_ms <= self.until_ms - self.booking_ms:
                    self.faults.append(words)
                else:
                    self.warnings.append(f"{words}. This ledger ends soon after, so it is a fault only in a later copy")
        self.rates_unchecked += Counter({trade.market: len(booked)})

    def gaps(self) -> list[str]:
        """What there was nothing to compare with, a line for each market."""
        kinds = ("fills", self.fills_unchecked), ("minutes held", self.minutes_unchecked)
        lines = []
        for market in sorted(self.fills_unchecked | self.minutes_unchecked | self.rates_unchecked):
            lacks = [f"no bars for {counts[market]:,} of the {name}" for name, counts in kinds if counts[market]]
            if count := self.rates_unchecked[market]:
                lacks.append(f"no rate for {count:,} of the funding payments")
            lines.append(f"{shown(market)}: {', '.join(lacks)}")
        return lines


def _loosest_stops(
    trade: Exposure, starts_ms: NDArray[np.int64], best: NDArray[np.float64], slack_ms: int
) -> NDArray[np.float64]:
    """For each bar, the loosest stop that stood during it. Prices are times the side's sign, so higher is better."""
    loosest = np.full(len(starts_ms), np.inf)
    for stop, following in zip_longest(trade.stops, trade.stops[1:]):
        first, whole = starts_ms.searchsorted([stop.from_ms - _MINUTE_MS - slack_ms + 1, stop.from_ms])
        end = len(starts_ms) if following is None else starts_ms.searchsorted(following.from_ms)
        levels = np.full(max(0, end - first), trade.sign * stop.price, dtype=float)
        if stop.trail_share is not None and end > whole:
            # A bar is held to the trail of the whole bars before it.
            peaks = np.maximum.accumulate(best[whole : end - 1])
            trailed = peaks - np.abs(peaks) * stop.trail_share
            if stop.trail_from is not None:
                trailed[peaks < trade.sign * stop.trail_from + stop.trail_from * BAR_TOLERANCE] = -np.inf
            levels[whole - first + 1 :] = np.maximum(trade.sign * stop.price, trailed)
        loosest[first:end] = np.minimum(loosest[first:end], levels)
    return loosest


def _minute(at_ms: int) -> int:
    return at_ms - at_ms % _MINUTE_MS


def _named(trade: Exposure) -> str:
    return f"{shown(trade.id)} in {shown(trade.market)}"


def _time(at_ms: int) -> str:
    return f"{datetime.fromtimestamp(at_ms // 1000, UTC):%Y-%m-%d %H:%M} UTC"
