"""Which of the venues' addresses are called, and how they are reached."""

from typing import Any

import httpx

from app.settings import Settings
from app.venues.registry import ADDRESSES
from skill_league.addresses import http_options, is_loopback

# In place of an address that must not be called.
WITHHELD = ""


def address_of(settings: Settings, name: str) -> str:
    """The setting's value. Once any address is on loopback, one that is left at its default is `WITHHELD`."""
    addresses: dict[str, str] = {each: getattr(settings, each) for each in ADDRESSES}
    if name not in settings.model_fields_set and any(map(is_loopback, addresses.values())):
        return WITHHELD
    return addresses[name]


def why_withheld(service: str, kind: str) -> str:
    """`kind` is WS or REST."""
    return f"LEAGUE_{service.upper()}_{kind} is not set, and no default address is called while another is on loopback."


def may_use_proxy(url: str) -> bool:
    """A proxy named in the environment cannot reach this machine's loopback."""
    return not is_loopback(url)


def http_client(url: str, **options: Any) -> httpx.AsyncClient:
    return httpx.AsyncClient(**http_options(url), **options)
