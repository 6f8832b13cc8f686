"""The TLS and proxy options for calling a URL."""

import ssl
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit


def http_options(url: str) -> dict[str, Any]:
    """The options of an httpx client that calls `url`.

    Loading certificates is slow, so a plain HTTP client loads none and trusts none. Loopback bypasses any proxy in the
    environment, which could not reach it.
    """
    verify = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if url.lower().startswith("http://") else True
    return {"trust_env": not is_loopback(url), "verify": verify}


def is_loopback(url: str) -> bool:
    try:
        host = (urlsplit(url).hostname or "").rstrip(".")
        return host == "localhost" or host.endswith(".localhost") or ip_address(host).is_loopback
    except ValueError:
        return False
