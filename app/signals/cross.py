"""Signals across markets."""

from collections.abc import Mapping

import numpy as np

from app.signals.columns import Columns
from app.signals.indicators import change_pct
from app.signals.periods import STANDARD, Periods
from app.signals.rolling import correlation, known, lagged, z_score
from skill_league.types.signals import Alignment as Alignment
from skill_league.types.signals import Leader as Leader
from skill_league.types.signals import PairSignals as PairSignals

_DIVERGED = 2
_CONVERGING_BARS = 5


class PairSeries:
    """BTC against ETH at each time in `start_ms`, when both have a bar. Value i uses only bars up to i."""

    def __init__(self, btc: Columns, eth: Columns, periods: Periods = STANDARD) -> None:
        self.start_ms, btc_rows, eth_rows = np.intersect1d(btc.start_ms, eth.start_ms, return_indices=True)
        first, second = btc.close[btc_rows], eth.close[eth_rows]
        window = periods.cross_market
        self.correlation = correlation(np.log(first / lagged(first)), np.log(second / lagged(second)), window)
        self.divergence = z_score(np.log(first / second), window)
        self.lead_pct = change_pct(first, window) - change_pct(second, window)

    def at(self, index: int) -> PairSignals:
        if not len(self.start_ms):
            return PairSignals()
        index = range(len(self.start_ms))[index]
        lead = known(self.lead_pct[index])
        return PairSignals(
            correlation=known(self.correlation[index]),
            divergence=known(self.divergence[index]),
            alignment=self._alignment(index),
            leader=None if not lead else "BTC" if lead > 0 else "ETH",
        )

    def _alignment(self, index: int) -> Alignment | None:
        sizes = np.abs(self.divergence[max(0, index - _CONVERGING_BARS) : index + 1])
        if np.isnan(sizes[-1]):
            return None
        return "DIVERGENCE" if sizes[-1] > _DIVERGED else "CONVERGING" if (sizes > _DIVERGED).any() else "ALIGNED"


def strongest_first(changes_pct: Mapping[str, float | None]) -> list[str]:
    """The markets by their change, ties by name. Those with too few bars are left out."""
    return [market for _, market in sorted((-pct, market) for market, pct in changes_pct.items() if pct is not None)]
