"""Visitors who ask for the same thing at about the same time share one drawing of it."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any

from cachetools import FIFOCache

from app.concurrency import loop_time
from app.leaderboard.cache import ALWAYS_FRESH_AGENTS
from app.runtime.league import League

_REUSE_S = 2
_MOST_KEPT = 128

_Draw = Callable[[], Coroutine[Any, Any, bytes]]


class PageCache:
    """Each page is drawn once however many wait for it. A failure is not kept, and the oldest page makes room."""

    def __init__(self, most: int) -> None:
        self._kept: FIFOCache[Hashable, tuple[float, asyncio.Task[bytes]]] = FIFOCache(most)

    async def get(self, key: Hashable, draw: _Draw, reuse_s: float) -> bytes:
        begun_s, drawing = self._kept.get(key, (0.0, None))
        if drawing is None or (drawing.done() and (loop_time() - begun_s > reuse_s or _has_failed(drawing))):
            drawing = asyncio.create_task(draw())
            self._kept[key] = loop_time(), drawing
        return drawing.result() if drawing.done() else await asyncio.shield(drawing)


class Drawings:
    """The pages about the whole league, which are reused only in a large one."""

    def __init__(self, league: League) -> None:
        # As the leaderboard last saw it.
        self.agents = 0
        self._cache = PageCache(_MOST_KEPT)

    async def get(self, key: Hashable, draw: _Draw) -> bytes:
        if self.agents <= ALWAYS_FRESH_AGENTS:
            return await draw()
        return await self._cache.get(key, draw, _REUSE_S)


def _has_failed(drawing: asyncio.Task[bytes]) -> bool:
    return drawing.cancelled() or drawing.exception() is not None
