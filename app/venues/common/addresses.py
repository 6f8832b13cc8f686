"""Which of the venues' addresses are called, and how they are reached."""

from typing import Any

import httpx

from app.settings import Settings
from skill_league.addresses import http_options, is_loopback

ADDRESS_SETTINGS = tuple(name for name in Settings.model_fields if name.endswith(("_ws", "_rest")))
# In place of an address that must not be called.
WITHHELD = ""


def address_of(settings: Settings, name: str) -> str:
    """A league that is pointed at a local exchange calls no address that its operator has not set."""
    addresses: dict[str, str] = {each: getattr(settings, each) for each in ADDRESS_SETTINGS}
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
