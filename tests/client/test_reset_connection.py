import httpx
import pytest

from skill_league import AsyncClient

pytestmark = pytest.mark.anyio


async def test_a_connection_that_uvloop_drops_as_it_opens_is_tried_again():
    sockets = [None]

    def answer(request):
        if sockets:
            # What anyio does with the socket of a transport that has closed.
            sockets.pop().getpeername()
        return httpx.Response(200, json={"ok": True})

    async with AsyncClient("http://127.0.0.1:1", transport=httpx.MockTransport(answer)) as client:
        assert await client.call("POST", "/api/agents", dict) == {"ok": True}
