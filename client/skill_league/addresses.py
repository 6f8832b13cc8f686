"""How an address is reached."""

import ssl
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit


def http_options(url: str) -> dict[str, Any]:
    """For an httpx client that calls `url`.

    Reading the certificates is slow, so one for plain HTTP reads none, and trusts nobody. A proxy named in the
    environment cannot reach this machine's loopback.
    """
    verify = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if url.lower().startswith("http://") else True
    return {"trust_env": not is_loopback(url), "verify": verify}


def is_loopback(url: str) -> bool:
    try:
        host = (urlsplit(url).hostname or "").rstrip(".")
        return host == "localhost" or host.endswith(".localhost") or ip_address(host).is_loopback
    except ValueError:
        return False
