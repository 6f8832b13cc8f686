"""In a large league, visitors who ask for the same thing at about the same time share one drawing of it."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Hashable
from typing import Any

from app.operations.board_cache import ALWAYS_FRESH_AGENTS
from app.operations.league import League

_REUSE_S = 2
_MOST_KEPT = 128


class Drawings:
    def __init__(self, league: League) -> None:
        # As the leaderboard last saw it.
        self.agents = 0
        self._kept: dict[Hashable, tuple[float, asyncio.Task[bytes]]] = {}

    async def get(self, key: Hashable, draw: Callable[[], Coroutine[Any, Any, bytes]]) -> bytes:
        if self.agents <= ALWAYS_FRESH_AGENTS:
            return await draw()
        begun_s, drawing = self._kept.get(key, (0.0, None))
        if drawing is None or (drawing.done() and time.monotonic() - begun_s > _REUSE_S):
            self._kept.pop(key, None)
            if len(self._kept) >= _MOST_KEPT:
                del self._kept[next(iter(self._kept))]
            drawing = asyncio.create_task(draw())
            self._kept[key] = time.monotonic(), drawing
        return drawing.result() if drawing.done() else await asyncio.shield(drawing)
