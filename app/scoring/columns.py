"""One agent's finished trades in 24 bytes each, for lists of millions."""

from array import array
from collections.abc import Iterator, Sequence
from heapq import merge
from itertools import chain

import numpy as np

from app.engine.times import DAY_MS, floor_ms
from app.scoring.bootstrap import Days
from app.scoring.evidence import Bet, evidence_of_sorted, lost_bet
from app.scoring.skill import TradeTally
from app.scoring.trades import Trade

# Stands for an unknown opening time, and for an R that needs more than 64 bits.
_ABSENT = -(2**63)


class TradeColumns:
    """A win too small to show in millionths of R is not kept as a win."""

    def __init__(self) -> None:
        self._opened_ms, self._closed_ms, self._r_millionths = array("q"), array("q"), array("q")
        self._huge_r: dict[int, int] = {}

    def append(self, trade: Trade) -> None:
        is_huge = abs(trade.r_millionths) >= -_ABSENT
        if is_huge:
            self._huge_r[len(self)] = trade.r_millionths
        self._opened_ms.append(_ABSENT if trade.opened_ms is None else trade.opened_ms)
        self._closed_ms.append(trade.closed_ms)
        self._r_millionths.append(_ABSENT if is_huge else trade.r_millionths)

    def __len__(self) -> int:
        return len(self._closed_ms)

    def __iter__(self) -> Iterator[Trade]:
        for opened_ms, closed_ms, r in zip(self._opened_ms, self._closed_ms, self._exact_r(), strict=True):
            yield Trade(None if opened_ms == _ABSENT else opened_ms, closed_ms, r, r > 0)

    def tally(self, still_open_ms: Sequence[int] = ()) -> TradeTally:
        """What `skill.tally` gives at the first midnight after the last close. An open trade has an R of 0."""
        as_of_ms = floor_ms(max(self._closed_ms, default=0), DAY_MS) + DAY_MS
        open_ms = sorted(at_ms for at_ms in still_open_ms if at_ms < as_of_ms)
        unfinished = (Trade(at_ms, as_of_ms, 0, won=False) for at_ms in open_ms)
        bets = merge(self._sorted_bets(), map(lost_bet, open_ms))
        return TradeTally(
            days=Days.of(self),
            days_with_open=Days.of(chain(self, unfinished)) if open_ms else None,
            total_r_millionths=sum(self._exact_r()),
            total_size_millionths=sum(map(abs, self._exact_r())),
            wins=sum(r > 0 for r in self._exact_r()),
            evidence=None if _ABSENT in self._opened_ms else evidence_of_sorted(bets),
            idle_ms=as_of_ms - max(self._closed_ms) if self._closed_ms else 0,
        )

    def _exact_r(self) -> Iterator[int]:
        return map(self._huge_r.get, range(len(self)), self._r_millionths)

    def _sorted_bets(self) -> Iterator[Bet]:
        r_order = np.array(self._r_millionths, dtype=np.float64)
        r_order[list(self._huge_r)] = list(map(float, self._huge_r.values()))
        for row in np.lexsort((r_order, np.asarray(self._closed_ms), np.asarray(self._opened_ms))).data:
            yield self._opened_ms[row], False, self._closed_ms[row], self._huge_r.get(row, self._r_millionths[row])
