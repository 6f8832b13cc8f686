"""A TCP relay on loopback that can delay what a server sends, or break a PostgreSQL commit in half."""

import asyncio
import threading
import time
from contextlib import suppress

# An order's status. The ledger's own words are abbreviated on the wire.
_WRITES_A_FILL = b"filled"


class Wire:
    """Connect to `port` instead of the server's own. `lag_s` may be set at any time."""

    def __init__(self, server_port):
        self.lag_s = 0.0
        self._server_port = server_port
        self._break = None

    def __enter__(self):
        ready = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run(ready)), daemon=True)
        self._thread.start()
        assert ready.wait(30), "the wire did not start"
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join(30)

    def break_a_commit(self, *, delivered):
        """Cuts the client off at the next COMMIT of a fill, and returns an event that is set once that has happened.

        If it is `delivered`, only the reply is lost. If not, the server is left in the transaction, with its locks.
        """
        self._break = (delivered, broken := threading.Event())
        return broken

    async def _run(self, ready):
        self._loop, self._stopping = asyncio.get_running_loop(), asyncio.Event()
        async with await asyncio.start_server(self._connect, "127.0.0.1", 0) as server:
            self.port = server.sockets[0].getsockname()[1]
            ready.set()
            await self._stopping.wait()

    async def _connect(self, from_client, to_client):
        to_server, pumps = None, []
        with suppress(OSError, asyncio.CancelledError):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self._server_port)
            in_transit = asyncio.Queue()
            pumps = [
                asyncio.create_task(self._upstream(from_client, to_client, to_server)),
                asyncio.create_task(_stamp(from_server, in_transit)),
                asyncio.create_task(self._downstream(in_transit, to_client)),
            ]
            await asyncio.wait([pumps[0], pumps[2]], return_when=asyncio.FIRST_COMPLETED)
        for pump in pumps:
            pump.cancel()
        for writer in filter(None, (to_client, to_server)):
            writer.close()

    async def _upstream(self, from_client, to_client, to_server):
        has_fill = False
        while data := await _read(from_client):
            has_fill = has_fill or _WRITES_A_FILL in data
            if b"COMMIT\0" in data:
                if has_fill and self._break is not None:
                    (delivered, broken), self._break = self._break, None
                    to_client.transport.abort()
                    broken.set()
                    if not delivered:
                        await asyncio.Future()
                has_fill = False
            to_server.write(data)

    async def _downstream(self, in_transit, to_client):
        while True:
            came_s, data = await in_transit.get()
            while (left_s := came_s + self.lag_s - time.monotonic()) > 0:  # noqa: ASYNC110 - the lag may be lifted
                await asyncio.sleep(min(left_s, 0.05))
            if not data:
                return
            if not to_client.is_closing():
                to_client.write(data)


async def _read(reader):
    try:
        return await reader.read(1 << 20)
    except OSError:
        return b""


async def _stamp(reader, in_transit):
    while data := await _read(reader):
        in_transit.put_nowait((time.monotonic(), data))
    in_transit.put_nowait((time.monotonic(), b""))
