"""Who is calling: the key, address and client of an HTTP request or a socket."""

import re
from ipaddress import ip_address
from typing import Literal

from starlette.types import Scope

from app.contract.errors import Unreadable
from app.operations.league import League
from app.operations.operation import Call
from app.settings import Settings

_HOST = re.compile(r"(?:[A-Za-z0-9._-]{1,253}|\[[0-9A-Fa-f:.]{2,45}\])(?::[0-9]{1,5})?")
_IDEMPOTENCY_KEY = re.compile(r"[ -~]{1,128}")
_BRACKETS_OR_PORT = re.compile(r"^\[(.*)\](?::\d+)?$|^([\d.]+):\d+$")


def call_of(league: League, scope: Scope, door: Literal["rest", "mcp", "site"]) -> Call:
    headers = dict(scope["headers"])
    client = headers.get(b"user-agent")
    return Call(
        league=league,
        address=client_address(scope, league.settings),
        base_url=league.settings.public_url or _base_url(scope, headers.get(b"host", b"").decode("latin-1")),
        door=door,
        key=_key(headers.get(b"authorization")),
        client=None if client is None else client.decode("latin-1"),
        idempotency_key=_idempotency_key(headers.get(b"idempotency-key")),
    )


def client_address(scope: Scope, settings: Settings) -> str:
    """The peer, or the nearest hop that a trusted proxy reports and that is not itself one. The rest can be forged."""
    address: str = scope["client"][0] if scope.get("client") else ""
    if not settings.trusted_proxies:
        return address
    name = settings.address_header.lower().encode()
    hops = b",".join(value for header, value in scope["headers"] if header == name).decode("latin-1").split(",")
    try:
        while hops and _is_trusted(address, settings):
            address = str(ip_address(_BRACKETS_OR_PORT.sub(r"\1\2", hops.pop().strip())))
    except ValueError:
        pass
    return address


def _is_trusted(address: str, settings: Settings) -> bool:
    parsed = ip_address(address)
    parsed = getattr(parsed, "ipv4_mapped", None) or parsed
    return any(parsed in network for network in settings.trusted_proxies)


def _base_url(scope: Scope, host: str) -> str:
    if not _HOST.fullmatch(host):
        name, port = scope["server"]
        host = f"[{name}]:{port}" if ":" in name else f"{name}:{port}"
    return f"{'https' if scope['scheme'] in ('https', 'wss') else 'http'}://{host}"


def _key(authorization: bytes | None) -> str | None:
    words = (authorization or b"").decode("latin-1").split()
    return words[-1] if words and words[-1].lower() != "bearer" else None


def _idempotency_key(header: bytes | None) -> str | None:
    text = (header or b"").decode("latin-1").strip().strip('"')
    if text and not _IDEMPOTENCY_KEY.fullmatch(text):
        raise Unreadable(400, "The Idempotency-Key header must be 1 to 128 printable ASCII characters.")
    return text or None
