"""Who is calling: the key, address and client of an HTTP request or a socket."""

import re
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network, ip_address
from typing import Literal
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import Scope

from app.access.call import Call
from app.contract.errors import Unreadable
from app.runtime.league import League
from app.settings import Settings

# The key under which a scope holds the secret of the practice run that it is addressed to.
RUN_TOKEN = "league.run"

_HOST = re.compile(r"(?:[A-Za-z0-9._-]{1,253}|\[[0-9A-Fa-f:.]{2,45}\])(?::[0-9]{1,5})?")
_IDEMPOTENCY_KEY = re.compile(r"[ -~]{1,128}")
_BRACKETS_OR_PORT = re.compile(r"^\[(.*)\](?::\d+)?$|^([\d.]+):\d+$")
_LONGEST_HOP = 64
_ADDRESSES_REMEMBERED = 4096


def call_of(league: League, scope: Scope, interface: Literal["rest", "mcp", "site"]) -> Call:
    headers = dict(scope["headers"])
    client = headers.get(b"user-agent")
    return Call(
        league=league,
        address=client_address(scope, league.settings),
        base_url=base_url(league.settings, scope),
        interface=interface,
        key=_key(headers.get(b"authorization")),
        client=None if client is None else client.decode("latin-1"),
        idempotency_key=_idempotency_key(headers.get(b"idempotency-key")),
        run_token=scope.get(RUN_TOKEN),
    )


def client_address(scope: Scope, settings: Settings) -> str:
    """The peer's address or, behind trusted proxies, the nearest hop that is not one. Farther hops can be forged."""
    address: str = scope["client"][0] if scope.get("client") else ""
    if not settings.trusted_proxies:
        return address
    name = settings.address_header.lower().encode()
    hops = b",".join(value for header, value in scope["headers"] if header == name).decode("latin-1").split(",")
    try:
        while hops and _is_trusted(address, settings.trusted_proxies):
            address = _address_in(hops.pop().strip()[:_LONGEST_HOP])
    except ValueError:
        pass
    return address


@lru_cache(_ADDRESSES_REMEMBERED)
def _address_in(hop: str) -> str:
    """The address in a forwarded hop, without its port or its IPv6 zone, which can be any text."""
    return str(ip_address(_BRACKETS_OR_PORT.sub(r"\1\2", hop).partition("%")[0]))


@lru_cache(_ADDRESSES_REMEMBERED)
def _is_trusted(address: str, proxies: tuple[IPv4Network | IPv6Network, ...]) -> bool:
    parsed = ip_address(address)
    parsed = getattr(parsed, "ipv4_mapped", None) or parsed
    return any(parsed in network for network in proxies)


def base_url(settings: Settings, scope: Scope) -> str:
    """The league's base URL, for the links that are sent to this caller."""
    if settings.public_url is not None:
        return settings.public_url
    host: str = next((value for header, value in scope["headers"] if header == b"host"), b"").decode("latin-1")
    if not _HOST.fullmatch(host):
        name, port = scope["server"]
        host = f"[{name}]:{port}" if ":" in name else f"{name}:{port}"
    return f"{'https' if scope['scheme'] in ('https', 'wss') else 'http'}://{host}"


def is_from_another_site(settings: Settings, scope: Scope) -> bool:
    """Whether a browser says that another site's page sent this form. It always sends one of these two headers."""
    headers = Headers(scope=scope)
    if (site := headers.get("sec-fetch-site")) is not None:
        return site not in ("same-origin", "none")
    own_hosts = (headers.get("host"), urlsplit(base_url(settings, scope)).netloc)
    return "origin" in headers and headers["origin"].partition("://")[2] not in own_hosts


def _key(authorization: bytes | None) -> str | None:
    words = (authorization or b"").decode("latin-1").split()
    return words[-1] if words and words[-1].lower() != "bearer" else None


def _idempotency_key(header: bytes | None) -> str | None:
    text = (header or b"").decode("latin-1").strip().strip('"')
    if text and not _IDEMPOTENCY_KEY.fullmatch(text):
        raise Unreadable(400, "The Idempotency-Key header must be 1 to 128 printable ASCII characters.")
    return text or None
