"""DNS look-ups of untrusted host names.

A look-up cannot be interrupted, and a name's owner decides how long it takes. So each has a thread of its own,
outside the pools that the feeds use, and whoever asks has one at a time.
"""

import asyncio
import socket
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from ipaddress import ip_address
from threading import Thread

import httpx

from app.webhooks.targets import Address, check_addresses, host_of, literal_address

LONGEST_LOOKUP_S = 5
_MOST_THREADS = 256

Resolver = Callable[[str], Sequence[str]]


class NoAnswer(Exception):
    """The look-up failed or timed out, so the name may still be valid."""


def ask_the_system(host: str) -> list[str]:
    try:
        return [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]
    except socket.gaierror as error:
        if error.errno == socket.EAI_NONAME:
            return []
        raise


class DnsLookups:
    def __init__(
        self, *, allow_private: bool, resolver: Resolver = ask_the_system, timeout_s: float = LONGEST_LOOKUP_S
    ) -> None:
        self._allow_private = allow_private
        self._resolver = resolver
        self._timeout_s = timeout_s
        self._running: dict[Hashable, asyncio.Future[list[Address] | None]] = {}

    async def addresses(self, asker: Hashable, url: httpx.URL) -> list[Address]:
        """Resolves the URL's host and checks every address. Raises `BadTarget` or `NoAnswer`."""
        literal = literal_address(host_of(url))
        addresses = [literal] if literal is not None else await self._look_up(asker, host_of(url))
        check_addresses(addresses, allow_private=self._allow_private)
        return addresses

    async def _look_up(self, asker: Hashable, host: str) -> list[Address]:
        addresses = None
        with suppress(TimeoutError):
            async with asyncio.timeout(self._timeout_s):
                while asker in self._running or len(self._running) >= _MOST_THREADS:
                    ahead = [self._running[asker]] if asker in self._running else self._running.values()
                    await asyncio.wait(ahead, return_when=asyncio.FIRST_COMPLETED)
                addresses = await asyncio.shield(self._start(asker, host))
        if addresses is None:
            raise NoAnswer
        return addresses

    def _start(self, asker: Hashable, host: str) -> asyncio.Future[list[Address] | None]:
        loop = asyncio.get_running_loop()

        def run() -> None:
            addresses = None
            with suppress(OSError, ValueError):
                addresses = [ip_address(text) for text in dict.fromkeys(self._resolver(host))]
            # The loop may have closed meanwhile.
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(lambda: self._running.pop(asker).set_result(addresses))

        Thread(target=run, name="webhook-name", daemon=True).start()
        self._running[asker] = answer = loop.create_future()
        return answer
