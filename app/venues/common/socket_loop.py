"""A venue's socket, kept open for ever: subscriptions, pings, a watchdog and reconnects."""

import asyncio
import logging
import random
from typing import Protocol

import httpx
from msgspec import Struct
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidProxy, InvalidStatus, InvalidURI

from app.backoff import Backoff
from app.concurrency import together, wait_at_most
from app.venues.common.addresses import WITHHELD, may_use_proxy, why_withheld
from app.venues.common.frame_watch import DATA, UNKNOWN, FrameKind, FrameWatch
from app.venues.common.rate_limit import RateLimit
from app.venues.common.rest import RestClient
from app.venues.source import Sink, Source, SourceError, Tap

log = logging.getLogger(__name__)

_MAX_FRAME_BYTES = 4 * 2**20


class Timing(Struct, frozen=True):
    first_retry_s: float = 0.25
    last_retry_s: float = 15.0
    # A connection that lasted this long was a success, and the retries start again from the first.
    steady_s: float = 1.0
    open_s: float = 10.0
    # The watchdog counts ticks, not time, so that a pause of our own process is not blamed on the venue.
    tick_s: float = 1.0
    ping_ticks: int = 20
    quiet_ping_ticks: int = 5
    dead_ticks: int = 15

    def retry_s(self, failures: int) -> float:
        return Backoff(self.first_retry_s, self.last_retry_s).pause_s(failures + 1) * random.uniform(0.75, 1.0)


class SocketProtocol(Protocol):
    """What differs between venues on a socket."""

    venue: str
    forbidden: str
    # Set when `requests` may have something new.
    changed: asyncio.Event

    @property
    def ping(self) -> str | None:
        """None asks for the protocol's own ping, whose answer is fed as an empty frame."""

    def feed(self, frame: bytes | str, sink: Sink) -> FrameKind: ...

    def requests(self) -> list[str]:
        """The frames that bring this connection's subscriptions up to date. They are taken as sent."""

    def reset(self) -> None:
        """Forgets all that belonged to the connection."""


class _Silent(Exception):
    pass


class SocketLoop:
    def __init__(
        self, url: str, protocol: SocketProtocol, timing: Timing, connects: RateLimit, sends: RateLimit
    ) -> None:
        self.frames = FrameWatch(protocol.venue)
        self.tap: Tap | None = None
        self._url = url
        self._protocol = protocol
        self._timing = timing
        self._connects = connects
        self._sends = sends
        # Built once: reading the certificates blocks.
        self._tls = httpx.create_ssl_context() if url.lower().startswith("wss:") else None
        self._heard = False

    async def run(self, sink: Sink) -> None:
        now_s = asyncio.get_running_loop().time
        failures = 0
        while True:
            await self._connects.spend()
            opened_s = float("inf")
            try:
                socket = await self.open()
                opened_s = now_s()
                await self._serve(socket, sink)
            except Exception as error:
                sink.on_disconnected(self._protocol.venue, self._explain(error))
            if now_s() - opened_s >= self._timing.steady_s:
                failures = 0
            await asyncio.sleep(self._timing.retry_s(failures))
            failures += 1

    async def open(self) -> ClientConnection:
        if self._url == WITHHELD:
            raise SourceError(why_withheld(self._protocol.venue, "WS"))
        return await connect(
            self._url,
            ssl=self._tls,
            proxy=True if may_use_proxy(self._url) else None,
            open_timeout=self._timing.open_s,
            ping_interval=None,
            compression=None,
            max_size=_MAX_FRAME_BYTES,
        )

    async def _serve(self, socket: ClientConnection, sink: Sink) -> None:
        """Ends only by raising."""
        try:
            sink.on_connected(self._protocol.venue)
            await together(self._read(socket, sink), self._subscribe(socket), self._keep_alive(socket, sink))
        finally:
            # A closing handshake with a dead peer would only delay the next connection.
            socket.transport.abort()
            self._protocol.reset()

    async def _read(self, socket: ClientConnection, sink: Sink) -> None:
        feed, frames = self._protocol.feed, self.frames
        reported = False
        while True:
            frame = await socket.recv(decode=False)
            self._heard = True
            try:
                kind = feed(frame, sink)
            except Exception:
                kind = UNKNOWN
                if not reported:
                    log.exception("A frame from %s could not be handled", self._protocol.venue)
                reported = True
            if self.tap is not None:
                self.tap.on_frame(frame, kind)
            if kind is DATA:
                frames.has_data = True
            elif kind is UNKNOWN:
                frames.unknown = frame

    async def _subscribe(self, socket: ClientConnection) -> None:
        changed = self._protocol.changed
        while True:
            changed.clear()
            for request in self._protocol.requests():
                await self._sends.spend()
                await socket.send(request)
            await changed.wait()

    async def _keep_alive(self, socket: ClientConnection, sink: Sink) -> None:
        timing = self._timing
        quiet_ticks = unpinged_ticks = 0
        self._heard = False
        while quiet_ticks < timing.dead_ticks:
            await asyncio.sleep(timing.tick_s)
            quiet_ticks, self._heard = 0 if self._heard else quiet_ticks + 1, False
            self.frames.tick()
            unpinged_ticks += 1
            if unpinged_ticks >= timing.ping_ticks or min(quiet_ticks, unpinged_ticks) >= timing.quiet_ping_ticks:
                unpinged_ticks = 0
                # Also the moment to try refused subscriptions again.
                self._protocol.changed.set()
                await wait_at_most(timing.tick_s, self._ping(socket, sink))
        raise _Silent

    async def _ping(self, socket: ClientConnection, sink: Sink) -> None:
        def on_pong(pong: asyncio.Future[float]) -> None:
            if not pong.cancelled() and pong.exception() is None and not socket.transport.is_closing():
                self._heard = True
                self._protocol.feed(b"", sink)

        if self._protocol.ping is None:
            asyncio.ensure_future(await socket.ping()).add_done_callback(on_pong)
        else:
            await socket.send(self._protocol.ping)

    def _explain(self, error: Exception) -> str:
        if isinstance(error, SourceError):
            return str(error)
        if isinstance(error, _Silent):
            silent_s = self._timing.dead_ticks * self._timing.tick_s
            return f"The socket was silent for {silent_s:g} s and answered no ping."
        if isinstance(error, ConnectionClosed):
            return f"The socket was closed: {error}."
        if isinstance(error, InvalidStatus) and error.response.status_code in (403, 451):
            return self._protocol.forbidden
        # Their own words hold the address, and so its password. This is shown to the public.
        if isinstance(error, InvalidProxy | InvalidURI):
            whose = "The proxy's" if isinstance(error, InvalidProxy) else "The socket's"
            return f"{whose} address is not valid: {error.msg}."
        return f"The socket could not be opened: {str(error) or type(error).__name__}."


class SocketSource(Source):
    """A source whose quotes come by `_socket`, and whose bars by `_rest`."""

    _socket: SocketLoop
    _rest: RestClient

    async def stream(self, sink: Sink) -> None:
        await self._socket.run(sink)

    def stream_trouble(self) -> str | None:
        return self._socket.frames.trouble

    def rate_limits(self) -> list[RateLimit]:
        return [self._rest.limit]

    def tap(self, tap: Tap) -> None:
        self._socket.tap = self._rest.tap = tap

    async def aclose(self) -> None:
        await self._rest.aclose()
