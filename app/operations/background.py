"""Work that runs by itself beside the requests. A module of this package declares its own with `@background`."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Literal

from app.operations.league import League

Work = Callable[[League], Coroutine[Any, Any, None]]


@dataclass(frozen=True)
class Background:
    """`api` work runs in every process that serves requests; `jobs` work runs once in the whole league."""

    name: str
    role: Literal["api", "jobs"]
    run: Work


def background(role: Literal["api", "jobs"]) -> Callable[[Work], Background]:
    """The work runs until it is cancelled. If it ends or fails, it is started again."""
    return lambda work: Background(work.__name__, role, work)
