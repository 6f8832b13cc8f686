"""A Hyperliquid market's depth: 5 levels that come twice a second, in front of 20 that come every few seconds."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from app.engine.prices import BookSide, Level
from app.venues.common.books import extended, read_levels, with_new_best
from app.venues.common.parsing import Number

FAST_LEVELS = 5


class WireLevel(Struct, gc=False):
    px: Number = None
    sz: Number = None


class _Seen(NamedTuple):
    at_ms: int
    rows: Sequence[WireLevel | None]

    def levels(self, sign: int) -> Iterator[Level]:
        return read_levels(((row.px, row.sz) for row in self.rows if row), sign)


_NOTHING = _Seen(0, ())


class SideOfBook:
    """The side that a taker of this sign trades against. Both subscriptions share a channel, and differ in length."""

    def __init__(self, sign: int) -> None:
        self._sign = sign
        self.clear()

    def clear(self) -> None:
        self._fast = self._deep = _NOTHING
        self._best: WireLevel | None = None
        self._best_ms = 0

    def take_best(self, at_ms: int, best: WireLevel | None) -> None:
        self._best_ms, self._best = at_ms, best

    def take_levels(self, at_ms: int, rows: Sequence[WireLevel | None]) -> None:
        if len(rows) <= FAST_LEVELS:
            self._fast = _Seen(at_ms, rows)
        else:
            self._deep = _Seen(at_ms, rows)
            if at_ms >= self._fast.at_ms:
                self._fast = _NOTHING

    def read(self, since_ms: int) -> BookSide | None:
        sign, fast, deep = self._sign, self._fast, self._deep
        latest = fast if fast.at_ms >= deep.at_ms else deep
        if latest.at_ms < since_ms:
            return None
        at_ms, levels = latest.at_ms, latest.levels(sign)
        # A shorter side is all that there is.
        if len(latest.rows) == FAST_LEVELS and deep.at_ms >= since_ms:
            at_ms, levels = deep.at_ms, extended(levels, deep.levels(sign), sign)
        best = (self._best.px, self._best.sz) if self._best and self._best_ms >= latest.at_ms else None
        return BookSide(at_ms, with_new_best(best, levels, sign))
