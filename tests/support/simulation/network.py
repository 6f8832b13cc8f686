"""The adapters' way to the exchange, in memory. Frames and answers are the usual ones, and pass the same meters."""

import asyncio
import json
import random
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from types import SimpleNamespace
from unittest import mock
from urllib.parse import urlsplit

import msgspec
from websockets.exceptions import ConnectionClosed

from app.concurrency import loop_time
from app.venues.common import rest, socket_loop
from tests.support.faults.prices import VENUES, SimulatedVenues

_SLOW_SHARE = 0.2


class _End:
    """One end of a socket, with what the adapters and the exchange use of a `websockets` connection."""

    def __init__(self, path):
        self.request, self.transport, self.peer = SimpleNamespace(path=path), self, None
        self._frames, self._is_closed = asyncio.Queue(), False

    def deliver(self, frame, lag_s=0):
        self._frames.put_nowait((lag_s and loop_time() + lag_s, frame))

    async def send(self, frame):
        if self._is_closed:
            raise ConnectionClosed(None, None)
        self.peer.deliver(frame)

    async def recv(self, decode=None):
        due_s, frame = await self._frames.get()
        if due_s and due_s > loop_time():
            await asyncio.sleep(due_s - loop_time())
        if frame is None:
            raise ConnectionClosed(None, None)
        return frame

    def __aiter__(self):
        return self

    __anext__ = recv

    def abort(self):
        for end in (self, self.peer):
            end._is_closed = True
            end.deliver(None)

    async def close(self, code, reason):
        self.abort()

    def is_closing(self):
        return self._is_closed


class _Client:
    """What the adapters use of an `httpx.AsyncClient`, which would take an eighth of a run's time."""

    def __init__(self, respond, base_url, **options):
        self._respond, self.is_closed = respond, False

    @asynccontextmanager
    async def stream(self, method, url, json):
        async def chunks():
            yield body

        status, body = await self._respond(url, json)
        yield SimpleNamespace(status_code=status, headers={}, aiter_bytes=chunks)

    async def aclose(self):
        self.is_closed = True


class MemoryVenues(SimulatedVenues):
    """While it is open, every adapter in this process talks to it. Each venue's frames come `lag_s[venue]` late."""

    def __init__(self, clock, seed, **options):
        super().__init__(clock, seed, **options)
        self.lag_s = dict.fromkeys(VENUES, 0)
        self._delays = random.Random(f"network {seed}")
        self._patches = ExitStack()
        for name, venue in self._venues.items():
            venue.send = lambda sockets, message, name=name: self._send(name, sockets, message)

    def __enter__(self):
        self._patches.enter_context(mock.patch.object(rest, "http_client", partial(_Client, self._respond)))
        self._patches.enter_context(mock.patch.object(socket_loop, "connect", self._connect))
        return super().__enter__()

    def __exit__(self, *_):
        with self._patches:
            super().__exit__()

    def has_socket(self, venue):
        """One that is subscribed to something and not frozen."""
        venue = self._venues[venue]
        return any(topics and socket not in venue.frozen for socket, topics in venue.clients.items())

    def tells_the_time(self):
        return self._venues["bybit"].override is None

    async def _connect(self, url, **_):
        path = urlsplit(url).path
        near, far = _End(path), _End(path)
        near.peer, far.peer = far, near
        if status := self._admit(SimpleNamespace(respond=lambda status, _: status), far.request):
            raise OSError(f"HTTP {status}")
        self._tasks.create_task(self._talk(far)).add_done_callback(lambda _: far.abort())
        return near

    def _send(self, venue, sockets, message):
        frame = _encoded(message)
        for socket in sockets:
            if socket not in self._venues[venue].frozen:
                socket.peer.deliver(frame, self.lag_s[venue])

    async def _respond(self, url, sent):
        target = "/" + url.split("/", 3)[3]
        status, body = self._venues[self._rest_venue(target)].respond(target, "" if sent is None else json.dumps(sent))
        # So that faults also find requests on their way. A time that took a whole timer's step would be wrong.
        if self._delays.random() < _SLOW_SHARE and not target.endswith("/time"):
            await asyncio.sleep(0.1)
        return status, _encoded(body)


def _encoded(message):
    return message.encode() if isinstance(message, str) else msgspec.json.encode(message)
