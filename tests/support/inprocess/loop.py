"""An event loop on virtual time, which moves only when the loop has nothing left to do."""

import asyncio
import selectors
import socket
from concurrent.futures import Executor
from math import ceil

# Code may take zero to mean "long ago".
FIRST_UPTIME_MS = 1_000_000


class _Selector(selectors.DefaultSelector):
    """Calls `on_idle` where an ordinary loop would sleep."""

    def select(self, timeout=None):
        return super().select(0) or ([] if timeout == 0 else self.on_idle())

    def wait(self, real_s):
        return super().select(real_s)


class VirtualLoop(asyncio.SelectorEventLoop):
    """`on_idle` moves `now_ms` or calls `wait`, and returns what that found. Timers fall on a grid of `timer_ms`."""

    def __init__(self, on_idle, timer_ms=1):
        self.now_ms, self.timer_ms = FIRST_UPTIME_MS, timer_ms
        self._listeners, self._outgoing = {}, []
        selector = _Selector()
        selector.on_idle, self.wait = on_idle, selector.wait
        super().__init__(selector)
        # The default of a nanosecond is lost in rounding after some weeks.
        self._clock_resolution = 1e-4

    def time(self):
        return self.now_ms / 1000

    def next_timer_ms(self):
        return round(self._scheduled[0].when() * 1000) if self._scheduled else None

    def call_at(self, when, callback, *args, context=None):
        # Always later than now, so that no wait for a remainder can spin.
        when_ms = max(when * 1000 - 0.01, self.now_ms + 1)
        return super().call_at(ceil(when_ms / self.timer_ms) * self.timer_ms / 1000, callback, *args, context=context)

    def call_soon_threadsafe(self, callback, *args, context=None):
        call = self.call_soon if asyncio._get_running_loop() is self else super().call_soon_threadsafe
        return call(callback, *args, context=context)

    def run_in_executor(self, executor, func, *args):
        """A thread would finish at another moment in each run."""
        future = self.create_future()
        try:
            future.set_result(func(*args))
        except Exception as error:
            future.set_exception(error)
        return future

    async def create_server(self, protocol_factory, *args, **options):
        server = await super().create_server(protocol_factory, *args, **options)
        self._listeners[server.sockets[0].getsockname()[:2]] = (server, protocol_factory)
        return server

    async def create_connection(self, protocol_factory, host=None, port=None, **options):
        """A server on this loop is reached by a socket pair, which delivers at once where TCP might not."""
        server, accept = self._listeners.get((host, port), (None, None))
        if server is None or not server.is_serving():
            return await super().create_connection(protocol_factory, host, port, **options)
        near, far = socket.socketpair()
        far.setblocking(False)
        self._make_socket_transport(far, accept(), server=server)
        return await super().create_connection(protocol_factory, sock=near)

    async def sock_connect(self, sock, address):
        self._outgoing.append(sock)
        return await super().sock_connect(sock, address)

    def is_connected_outside(self):
        """To something that lives in real time, such as Redis or a webhook's receiver."""
        self._outgoing = [sock for sock in self._outgoing if sock.fileno() != -1]
        return bool(self._outgoing)


class LoopExecutor(Executor):
    """Takes the place of a database's threads: each job is a step of the loop."""

    def __init__(self, threads, name):
        pass

    def submit(self, job):
        asyncio.get_running_loop().call_soon(job)
