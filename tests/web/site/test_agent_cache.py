"""An agent's page is reused, but never after something on it was changed."""

import asyncio

import pytest

from app.web.site.reuse import PageCache
from tests.support.callers import admin
from tests.support.server import accepted


def test_each_change_shows_on_the_next_view(showcase):
    trader = showcase.join("Often Viewed")

    def page(slug=trader.slug):
        return showcase.http.get(f"/agents/{slug}")

    assert "A rude reason" not in page().text
    entered = trader.enter(why="A rude reason")
    trader.close(entered["position"])
    assert "A rude reason" in page().text
    accepted(trader.post("/api/journal", text="A fresh note"))
    assert "A fresh note" in page().text
    accepted(trader.post("/api/decisions", action="hold", reasoning="A fresh thought"))
    assert "A fresh thought" in page().text
    admin(showcase, "hide", entered["order"]["id"])
    assert "A rude reason" not in page().text
    admin(showcase, "rename", trader.slug, "OFTEN VIEWED")
    assert "OFTEN VIEWED" in page().text
    admin(showcase, "delist", trader.slug)
    assert page().status_code == 404


@pytest.mark.anyio
async def test_the_cache_draws_once_is_bounded_and_keeps_no_failure():
    cache, drawn = PageCache(2), []

    async def draw():
        drawn.append(len(drawn))
        return 1 / drawn[-1]

    with pytest.raises(ZeroDivisionError):
        await cache.get("a", draw, 1e9)
    assert await asyncio.gather(*(cache.get(key, draw, 1e9) for key in "aab")) == [1, 1, 1 / 2]
    assert [await cache.get(key, draw, 1e9) for key in "acba"] == [1, 1 / 3, 1 / 2, 1 / 4]
