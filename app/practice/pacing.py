"""Keeps practice from slowing live orders, which share its event loop."""

import math
from collections.abc import Mapping

from app.access.pacing import Pacer
from app.concurrency import loop_time
from app.runtime.league import League

# All runs together have this share of a process's time, for as long as this after a live commit.
SHARE = 0.4
_BUSY_S = 2


class RunPacer:
    """Runs work in pieces of a few milliseconds, one at a time and with pauses for live orders in between."""

    def __init__(self, live: League) -> None:
        self._unhurried, self._beside_orders = Pacer(1), Pacer(SHARE, credit_s=0)
        self._committed_s = -math.inf
        live.gateway.subscribe(self._note_commit)

    async def turn(self, patience_s: float | None = None) -> None:
        """Await it before a piece, which lasts until the task next waits for something."""
        pacer = self._beside_orders if loop_time() - self._committed_s < _BUSY_S else self._unhurried
        async with pacer.throttle(patience_s):
            pass

    def _note_commit(self, heads: Mapping[int, int]) -> None:
        self._committed_s = loop_time()
