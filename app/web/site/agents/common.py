"""What the pages about one agent share: finding the agent, and drawing a page once for all who ask."""

from collections.abc import Callable, Coroutine, Hashable
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request

from app.engine.refusal import Refusal
from app.runtime.league import League
from app.store.queries.agents import Agent
from app.store.queries.record_version import record_version
from app.views.public_agent import public_agent
from app.web.calls import base_url
from app.web.site.pages import phase_of
from app.web.site.reuse import PageCache

# Stored changes show at once. This bounds the age of figures that depend on prices or the clock.
_REUSE_S = 5
_PAGES_KEPT = 256


async def find_agent(league: League, slug: str) -> Agent | None:
    try:
        return await public_agent(league, slug) if slug.isprintable() else None
    except Refusal:
        return None


async def named_agent(league: League, request: Request) -> Agent:
    if (agent := await find_agent(league, request.path_params["slug"])) is None:
        raise HTTPException(404)
    return agent


def agent_path(request: Request, slug: str) -> str:
    """A practice run's pages are under the run's own address."""
    return f"{request.scope.get('root_path', '')}/agents/{slug}"


async def drawn_once(
    league: League, request: Request, agent: Agent, page: Hashable, draw: Callable[[], Coroutine[Any, Any, bytes]]
) -> bytes:
    version = await league.database.read(record_version, agent.id)
    key = (agent, version, phase_of(league), base_url(league.settings, request.scope), page)
    # A practice run's clock jumps, and its prices with it.
    run_ms = league.prices.is_practice and league.clock.now_ms()
    return await league.singleton(_pages).get((key, run_ms), draw, _REUSE_S)


def _pages(league: League) -> PageCache:
    return PageCache(1 if league.prices.is_practice else _PAGES_KEPT)
