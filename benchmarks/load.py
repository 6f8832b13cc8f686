"""A closed-loop HTTP load generator, light enough that the server is what it measures.

A script is a generator that yields raw requests and is sent each reply's body. Each runs on a connection of its own.
"""

import asyncio
import json
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import uvloop

from tests.support.server import ROOT, wait_for
from tests.support.services import free_port

Script = Generator[bytes, bytes, None]

_ACCEPTING_S = 0.2
_WARM_UP_S = 0.5


@dataclass
class Result:
    seconds: float
    latencies_s: list[float] = field(default_factory=list)
    failures: list[bytes] = field(default_factory=list)

    @property
    def rate(self) -> float:
        return len(self.latencies_s) / self.seconds

    def latency_ms(self, share: float = 0.5) -> float:
        return sorted(self.latencies_s)[int(share * (len(self.latencies_s) - 1))] * 1000


def request(method: str, path: str, body: bytes = b"", key: str | None = None, headers: str = "") -> bytes:
    headers += f"Authorization: Bearer {key}\r\n" if key else ""
    headers += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n" if body else ""
    return f"{method} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n{headers}\r\n".encode() + body


def repeating(raw: bytes) -> Script:
    while True:
        yield raw


class _Connection(asyncio.Protocol):
    def __init__(self, script: Script, result: Result) -> None:
        self.done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._script, self._result = script, result
        self._buffer = b""
        self._replies = 0

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport

    def begin(self, window: tuple[float, float]) -> None:
        self._window = window
        self._send(next(self._script))

    def connection_lost(self, error: Exception | None) -> None:
        self.done.set_result(None)

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        head, separator, body = self._buffer.partition(b"\r\n\r\n")
        if not separator or len(body) < int(head.partition(b"content-length: ")[2].partition(b"\r")[0]):
            return
        self._buffer, now = b"", time.perf_counter()
        if head[9:10] != b"2":
            self._result.failures.append(head[9:13] + body)
        elif self._window[0] <= now <= self._window[1]:
            self._result.latencies_s.append(now - self._sent)
        self._replies += 1
        # It stops only after a pair, so that a round trip leaves no position open.
        if (now > self._window[1] and self._replies % 2 == 0) or head[9:10] != b"2":
            self._transport.close()
        else:
            self._send(self._script.send(body))

    def _send(self, raw: bytes) -> None:
        self._sent = time.perf_counter()
        self._transport.write(raw)


def run_load(port: int, scripts: Iterable[Script], seconds: float) -> Result:
    """Counts the replies that come within `seconds` after a warm-up. Any reply that is not a success is an error."""

    async def run() -> Result:
        loop, result, connections = asyncio.get_running_loop(), Result(seconds), []
        # All connect first, because a busy server accepts only one connection in each turn of its loop.
        for script in scripts:
            _, connection = await loop.create_connection(partial(_Connection, script, result), "127.0.0.1", port)
            connections.append(connection)
        await asyncio.sleep(_ACCEPTING_S)
        begin = time.perf_counter() + _WARM_UP_S
        for connection in connections:
            connection.begin((begin, begin + seconds))
        await asyncio.wait_for(asyncio.gather(*(each.done for each in connections)), seconds + 60)
        return result

    result = uvloop.run(run())
    if result.failures:
        raise RuntimeError(f"{len(result.failures)} requests failed, the first with {result.failures[0]!r}")
    return result


@contextmanager
def bare_server() -> Iterator[int]:
    port = free_port()
    with subprocess.Popen([sys.executable, "-m", "benchmarks.bare", str(port)], cwd=ROOT) as process:
        try:
            wait_for(lambda: _is_listening(port), "the bare server")
            yield port
        finally:
            process.kill()


def bare_rate(port: int, method: str, seconds: float, connections: int) -> float:
    """Requests a second to a bare Starlette route, which for POST reads and echoes an order's JSON."""
    order = {"symbol": "BTC", "side": "buy", "qty": "0.001", "stop": "98000"}
    raw = request(method, "/", json.dumps(order).encode() if method == "POST" else b"")
    return run_load(port, [repeating(raw) for _ in range(connections)], seconds).rate


def against_bare(load: Callable[[], Result], bare: Callable[[], float], rounds: int) -> tuple[Result, str]:
    """The median round and its description. The two take short turns, since a shared machine's speed drifts."""
    turns, before = [], bare()
    for _ in range(rounds):
        result, after = load(), bare()
        turns.append((result.rate / ((before + after) / 2), result))
        before = after
    turns.sort(key=lambda turn: turn[0])
    ratio, result = turns[rounds // 2]
    spread = f"{turns[0][0]:.2f} to {turns[-1][0]:.2f} over {rounds} rounds"
    return result, f"{ratio:.2f} of bare ({spread}; {result.rate:,.0f} and {result.rate / ratio:,.0f} a second)"


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
