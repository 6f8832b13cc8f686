"""Bars as arrays of floats, the form in which signals and strategies read them."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from app.engine.prices import Bar

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


class Columns(Struct, frozen=True, eq=False):
    """One market's bars, oldest first. For statistics only: money is never a float."""

    start_ms: Integers
    open: Floats
    high: Floats
    low: Floats
    close: Floats
    volume: Floats

    @classmethod
    def of(cls, bars: Sequence[Bar]) -> Self:
        rows = [(float(bar.open), float(bar.high), float(bar.low), float(bar.close), float(bar.volume)) for bar in bars]
        values = np.array(rows, dtype=np.float64).reshape(-1, 5).T.copy()
        return cls(np.array([bar.start_ms for bar in bars], dtype=np.int64), *values)

    def __len__(self) -> int:
        return len(self.start_ms)

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(
            self.start_ms[rows], self.open[rows], self.high[rows], self.low[rows], self.close[rows], self.volume[rows]
        )
