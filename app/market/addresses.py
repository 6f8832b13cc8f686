"""How a venue's address is reached."""

from ipaddress import ip_address
from urllib.parse import urlsplit


def may_use_proxy(url: str) -> bool:
    """A proxy named in the environment cannot reach this machine's loopback."""
    try:
        host = (urlsplit(url).hostname or "").rstrip(".")
        return not (host == "localhost" or host.endswith(".localhost") or ip_address(host).is_loopback)
    except ValueError:
        return True
