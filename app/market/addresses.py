"""Which of the venues' addresses are called, and how they are reached."""

import ssl
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

import httpx

from app.settings import Settings

ADDRESS_SETTINGS = tuple(name for name in Settings.model_fields if name.endswith(("_ws", "_rest")))
# In place of an address that must not be called.
WITHHELD = ""


def address_of(settings: Settings, name: str) -> str:
    """A league that is pointed at a local exchange calls no address that its operator has not set."""
    addresses: dict[str, str] = {each: getattr(settings, each) for each in ADDRESS_SETTINGS}
    if name not in settings.model_fields_set and any(map(_is_loopback, addresses.values())):
        return WITHHELD
    return addresses[name]


def why_withheld(service: str, kind: str) -> str:
    """`kind` is WS or REST."""
    return f"LEAGUE_{service.upper()}_{kind} is not set, and no default address is called while another is on loopback."


def may_use_proxy(url: str) -> bool:
    """A proxy named in the environment cannot reach this machine's loopback."""
    return not _is_loopback(url)


def http_client(url: str, **options: Any) -> httpx.AsyncClient:
    """For calls to `url`. Reading the certificates is slow, so one for plain HTTP reads none, and trusts nobody."""
    verify = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if url.lower().startswith("http://") else True
    return httpx.AsyncClient(trust_env=may_use_proxy(url), verify=verify, **options)


def _is_loopback(url: str) -> bool:
    try:
        host = (urlsplit(url).hostname or "").rstrip(".")
        return host == "localhost" or host.endswith(".localhost") or ip_address(host).is_loopback
    except ValueError:
        return False
