"""One request to an address that a stranger chose: a POST to a webhook, or a GET of an app's metadata document."""

import asyncio
import ssl
from collections.abc import Hashable, Mapping, Sequence
from contextlib import aclosing
from functools import cache

import httpx
from msgspec import Struct

from app.webhooks.dns import DnsLookups, NoAnswer
from app.webhooks.targets import Address, BadTarget, host_of, read_target
from skill_league.connecting import reset_as_connect_error

LONGEST_REQUEST_S = 10
_LONGEST_CONNECT_S = 4
_MOST_ADDRESSES = 4
GONE = "The receiver answered 410 Gone, which asks for no more requests."

# Making it reads a file, so call it in a thread.
tls_context = cache(httpx.create_ssl_context)


class Delivery(Struct, frozen=True):
    """The result of one request. `error` is our own text: a library's might quote the URL or the receiver."""

    error: str | None = None
    is_gone: bool = False
    refusal: httpx.Response | None = None


class Sender:
    def __init__(
        self, dns: DnsLookups, tls: ssl.SSLContext, *, allow_private: bool, timeout_s: float = LONGEST_REQUEST_S
    ) -> None:
        self._dns = dns
        self._tls = tls
        self._allow_private = allow_private
        self._timeout_s = timeout_s

    async def attempt(self, agent: int, target: str, headers: Mapping[str, str], body: bytes) -> Delivery:
        try:
            answer = await self._request(agent, "POST", target, headers, body, 0)
        except BadTarget as fault:
            return Delivery(f"The address {fault}.")
        except NoAnswer:
            return Delivery("The host's name could not be looked up.")
        except (TimeoutError, httpx.TimeoutException):
            return Delivery("The receiver did not answer in time.")
        except (httpx.TransportError, OSError) as error:
            if _is_bad_certificate(error):
                return Delivery("The receiver's TLS certificate is not valid for its name.")
            if isinstance(error, httpx.ConnectError):
                return Delivery("No connection could be made.")
            return Delivery("The connection broke, or the answer was not HTTP.")
        if answer.is_success:
            return Delivery()
        if answer.status_code == httpx.codes.GONE:
            return Delivery(GONE, is_gone=True)
        note = " Redirects are not followed." if answer.is_redirect else ""
        return Delivery(f"The receiver answered {answer.status_code}.{note}", refusal=answer)

    async def get(self, asker: Hashable, target: str, most_bytes: int) -> httpx.Response:
        """The answer, its body cut at `most_bytes`. Raises `BadTarget`, `NoAnswer`, `TransportError` or `OSError`."""
        headers = {"accept": "application/json", "accept-encoding": "identity", "user-agent": "skill-league"}
        return await self._request(asker, "GET", target, headers, None, most_bytes)

    async def _request(
        self, asker: Hashable, method: str, target: str, headers: Mapping[str, str], body: bytes | None, most_bytes: int
    ) -> httpx.Response:
        url = read_target(target, allow_private=self._allow_private)
        addresses = await self._dns.addresses(asker, url)
        loop = asyncio.get_running_loop()
        deadline_s = loop.time() + self._timeout_s

        async def send_to(address: Address) -> httpx.Response:
            # TCP and TLS each get this long. It must run out first: a cancelled handshake would leave its socket open.
            connect_s = min(_LONGEST_CONNECT_S, (deadline_s - loop.time()) * 0.4)
            request = httpx.Request(
                method,
                # The address that was checked, so that the name is not looked up a second time.
                url.copy_with(host=str(address)),
                headers={**headers, "host": url.netloc.decode("ascii"), "connection": "close"},
                content=body,
                extensions={"sni_hostname": host_of(url).removesuffix("."), "timeout": {"connect": connect_s}},
            )
            # A bare transport knows no proxy, redirect or cookie. Closing it leaves the rest of a body unread.
            async with (
                httpx.AsyncHTTPTransport(verify=self._tls) as transport,
                asyncio.timeout_at(deadline_s),
                reset_as_connect_error(),
            ):
                answer = await transport.handle_async_request(request)
                return await _cut(answer, most_bytes) if most_bytes else answer

        *earlier, last = _both_families_first(addresses)[:_MOST_ADDRESSES]
        for address in earlier:
            try:
                return await send_to(address)
            except (httpx.ConnectError, httpx.ConnectTimeout) as error:
                if _is_bad_certificate(error):
                    raise
        return await send_to(last)


async def _cut(answer: httpx.Response, most_bytes: int) -> httpx.Response:
    """Reads the body as it was sent, so that a small compressed one cannot grow."""
    body = b""
    async with aclosing(answer):
        async for chunk in answer.aiter_raw():
            if len(body := body + chunk) >= most_bytes:
                break
    answer.headers.pop("content-encoding", None)
    return httpx.Response(answer.status_code, headers=answer.headers, content=body[:most_bytes])


def _both_families_first(addresses: Sequence[Address]) -> list[Address]:
    """The resolver's order, but with the other IP family second, so that broken IPv6 cannot use up every try."""
    first = addresses[0]
    other = [address for address in addresses if address.version != first.version][:1]
    return list(dict.fromkeys([first, *other, *addresses]))


def _is_bad_certificate(error: BaseException | None) -> bool:
    while error is not None and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None
