"""A Bybit market's deep book, kept from a snapshot and the deltas that follow it."""

from collections.abc import Iterator
from math import inf
from typing import Any

from app.engine.prices import Level
from app.venues.common.books import RawLevel, read_levels

LEVELS = 200
# Bybit deletes the levels that leave its window, so a side that grows far past it has missed deletions.
_MOST_LEVELS = 2 * LEVELS

_Rows = list[list[Any]] | None


class BrokenBook(Exception):
    """The book has been dropped, and needs a new snapshot."""


class DeepBook:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.at_ms = 0
        self._update: int | None = None
        # By the price as a float, which is quick to read and to sort. Fills use the venue's own text.
        self._bids: dict[float, RawLevel] = {}
        self._asks: dict[float, RawLevel] = {}
        # By the taker's sign, until the next message. One quote can fill thousands of stops.
        self._best_first: dict[int, list[RawLevel]] = {}

    def take(self, is_snapshot: bool, update: int, at_ms: int, bids: _Rows, asks: _Rows) -> bool:
        """Whether the message was applied. Update 1 follows a restart of Bybit's service, and is a whole book."""
        if is_snapshot or update == 1:
            self.clear()
        elif self._update is None or update == self._update:
            return False
        elif update != self._update + 1:
            raise self._broken(f"update {update} followed {self._update}")
        try:
            _apply(self._bids, bids)
            _apply(self._asks, asks)
        except (TypeError, ValueError, IndexError, OverflowError):
            raise self._broken("a level could not be read") from None
        if not is_snapshot and max(len(self._bids), len(self._asks)) > _MOST_LEVELS:
            raise self._broken(f"it grew past {_MOST_LEVELS} levels")
        self._update, self.at_ms, self._best_first = update, at_ms, {}
        return True

    def levels(self, sign: int) -> Iterator[Level]:
        if sign not in self._best_first:
            side = self._asks if sign > 0 else self._bids
            self._best_first[sign] = list(map(side.__getitem__, sorted(side, reverse=sign < 0)))
        return read_levels(self._best_first[sign], sign)

    def _broken(self, why: str) -> BrokenBook:
        self.clear()
        return BrokenBook(why)


def _apply(side: dict[float, RawLevel], rows: _Rows) -> None:
    for row in rows or ():
        price, size = float(row[0]), float(row[1])
        if not (0 < price < inf and 0 <= size < inf):
            raise ValueError
        if size:
            side[price] = row[0], row[1]
        else:
            side.pop(price, None)
