"""One market's bars and funding, held compactly and exactly."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import repeat
from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from app.engine.prices import Bar, Instrument, Settlement
from app.engine.times import MINUTE_MS
from app.signals.columns import Columns, Floats, Integers

OPEN, HIGH, LOW, CLOSE = range(4)
# Up to this many, setting up arrays costs more than it saves.
_FEW_BARS = 4


class Series(Struct, frozen=True, eq=False):
    """Bars, oldest first and perhaps with gaps. `ticks` has a row a bar: open, high, low and close in whole ticks."""

    instrument: Instrument
    start_ms: Integers
    ticks: Integers
    volume: Floats
    settlements: tuple[Settlement, ...] = ()
    interval_ms: int = MINUTE_MS

    def __len__(self) -> int:
        return len(self.start_ms)

    def funded(self, rates: Mapping[int, Decimal]) -> Self:
        """Adds settlements, priced at their minute's open or else the last close. Drops those outside the bars."""
        settlements = []
        for at_ms in sorted(rates):
            if self.start_ms[0] <= at_ms <= self.start_ms[-1]:
                row = self.start_ms.searchsorted(at_ms, "right") - 1
                price = int(self.ticks[row, OPEN if self.start_ms[row] == at_ms else CLOSE]) * self.instrument.tick
                settlements.append(Settlement(self.instrument.market, at_ms, rates[at_ms], price, "open"))
        return replace(self, settlements=tuple(settlements))

    def between(self, start_ms: int, end_ms: int) -> Self:
        """The bars and settlements from `start_ms` up to, but not including, `end_ms`."""
        rows = slice(*self.start_ms.searchsorted((start_ms, end_ms)).tolist())
        return replace(
            self,
            start_ms=self.start_ms[rows],
            ticks=self.ticks[rows],
            volume=self.volume[rows],
            settlements=tuple(each for each in self.settlements if start_ms <= each.at_ms < end_ms),
        )

    def shifted(self, by_ms: int) -> Self:
        settlements = tuple(replace(each, at_ms=each.at_ms + by_ms) for each in self.settlements)
        return replace(self, start_ms=self.start_ms + by_ms, settlements=settlements)

    def followed_by(self, later: Sequence["Series"]) -> Self:
        parts: list[Series] = [self, *later]
        return replace(
            self,
            start_ms=np.concatenate([part.start_ms for part in parts]),
            ticks=np.concatenate([part.ticks for part in parts]),
            volume=np.concatenate([part.volume for part in parts]),
            settlements=tuple(each for part in parts for each in part.settlements),
        )

    def resampled(self, interval_ms: int) -> Self:
        """Longer bars on the UTC grid, each made of the bars that it holds, even if some are missing."""
        if interval_ms <= 0 or interval_ms % self.interval_ms:
            raise ValueError(f"Bars of {self.interval_ms} ms cannot be joined into bars of {interval_ms} ms.")
        if interval_ms == self.interval_ms or not len(self):
            return replace(self, interval_ms=interval_ms)
        starts, first = np.unique(self.start_ms - self.start_ms % interval_ms, return_index=True)
        last = np.append(first[1:], len(self)) - 1
        high = np.maximum.reduceat(self.ticks[:, HIGH], first)
        low = np.minimum.reduceat(self.ticks[:, LOW], first)
        ticks = np.column_stack([self.ticks[first, OPEN], high, low, self.ticks[last, CLOSE]])
        volume = np.add.reduceat(self.volume, first)
        return replace(self, start_ms=starts, ticks=ticks, volume=volume, interval_ms=interval_ms)

    def columns(self) -> Columns:
        # Dividing by a whole number gives the float nearest to the decimal price; multiplying by 0.01 would not.
        numerator, denominator = self.instrument.tick.as_integer_ratio()
        open_, high, low, close = np.ascontiguousarray(self.ticks.T * float(numerator) / denominator)
        return Columns(self.start_ms, open_, high, low, close, self.volume)

    def bar(self, row: int) -> Bar:
        start_ms, (open_, high, low, close) = (
            int(self.start_ms[row]),
            map(self.instrument.tick.__mul__, self.ticks[row].tolist()),
        )
        volume = _volume(self.volume[row])
        return Bar(self.instrument.market, start_ms, start_ms + self.interval_ms - 1, open_, high, low, close, volume)

    def bars(self) -> list[Bar]:
        if len(self) <= _FEW_BARS:
            return [self.bar(row) for row in range(len(self))]
        # Prices repeat, so each distinct one becomes a Decimal once.
        distinct, positions = np.unique(self.ticks.ravel(), return_inverse=True)
        decimals = np.fromiter(map(self.instrument.tick.__mul__, distinct.tolist()), object, len(distinct))
        prices = decimals[positions].reshape(-1, 4).T.tolist()
        volumes = list(map(_volume, self.volume.tolist()))
        times = self.start_ms.tolist(), (self.start_ms + self.interval_ms - 1).tolist()
        return list(map(Bar, repeat(self.instrument.market), *times, *prices, volumes))


def _volume(value: float) -> Decimal:
    """Twelve digits leave out the noise that summing floats adds."""
    return Decimal(f"{value:.12g}")


def on_grid(ticks: Floats, instrument: Instrument) -> Integers:
    """Prices, counted in ticks, rounded to the nearest that the venue allows: `Instrument.tick_at` for arrays."""
    ticks = np.maximum(ticks, 1.0)
    if instrument.significant_figures is None:
        return np.rint(ticks).astype(np.int64)
    last_digit = 10.0 ** (np.floor(np.log10(ticks)) + 1 - instrument.significant_figures)
    grid = np.maximum(1.0, np.minimum(last_digit, float(1 / instrument.tick)))
    rounded: Integers = np.rint(np.rint(ticks / grid) * grid).astype(np.int64)
    return rounded
