"""Validates webhook URLs and addresses against SSRF. Nothing here touches the network."""

import re
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx

Address = IPv4Address | IPv6Address

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Protocol assignments, tunnels (Teredo, 6to4) and documentation, on which `is_global` varies with Python's version.
_SPECIAL = tuple(map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "2001::/23", "2002::/16", "3fff::/20")))
# Clouds' metadata services that are not link-local. Azure's is even in public space.
_METADATA = frozenset(map(ip_address, ("168.63.129.16", "100.100.100.200", "192.0.0.192", "fd00:ec2::254")))
_LOCAL_ENDINGS = frozenset(("localhost", "localdomain", "local", "internal", "lan", "home", "corp", "arpa", "onion"))

_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")
_READ_TWO_WAYS = re.compile(r"[\s\\]")
_LONGEST_NAME = 253


class BadTarget(Exception):
    """The message completes "The address ...". It never repeats the URL, or what a name resolved to."""


class NotPublic(BadTarget):
    def __init__(self) -> None:
        # One wording for a private name and an unknown one, or it would tell which names our network has.
        super().__init__("does not lead to a host on the public internet")


def read_target(text: str, *, allow_private: bool) -> httpx.URL:
    """Parses the URL, and applies every check that needs no DNS look-up."""
    if _READ_TWO_WAYS.search(text):
        raise BadTarget("holds a space or a backslash")
    try:
        url = httpx.URL(text)
        host = host_of(url).removesuffix(".")
    except (httpx.InvalidURL, ValueError):
        raise BadTarget("is not a well-formed URL") from None
    if url.scheme not in (("https", "http") if allow_private else ("https",)):
        raise BadTarget("must start with https://")
    if url.userinfo:
        raise BadTarget("must not hold a user name or password: put a token in its path or query instead")
    if url.port is not None and not 0 < url.port < 65536:
        raise BadTarget("has a port outside 1 to 65535")
    if (address := literal_address(host_of(url))) is not None:
        check_addresses([address], allow_private=allow_private)
    else:
        _check_name(host, allow_private)
    return url


def host_of(url: httpx.URL) -> str:
    return url.raw_host.decode("ascii").lower()


def literal_address(host: str) -> Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def check_addresses(addresses: Sequence[Address], *, allow_private: bool) -> None:
    """One forbidden address rejects the whole host: an honest receiver has no reason to mix them."""
    if not addresses or not all(_is_allowed(address, allow_private) for address in addresses):
        raise NotPublic


def _check_name(name: str, allow_private: bool) -> None:
    if len(name) > _LONGEST_NAME or not _NAME.fullmatch(name):
        raise BadTarget("has no valid host name")
    *labels, ending = name.split(".")
    # Resolvers read 2130706433, 0x7f.1 and 127.1 as IPv4 addresses.
    if _NUMBER.fullmatch(ending):
        raise BadTarget("must write an IPv4 address as four decimal numbers")
    if not allow_private and (not labels or ending in _LOCAL_ENDINGS):
        raise NotPublic


def _is_allowed(address: Address, allow_private: bool) -> bool:
    if isinstance(address, IPv6Address):
        if address.scope_id is not None:
            return False
        if address.ipv4_mapped is not None or address in _NAT64:
            address = IPv4Address(address.packed[-4:])
    if address.is_link_local or address.is_multicast or address.is_unspecified or address in _METADATA:
        return False
    if allow_private:
        return True
    is_unicast = address.version == 4 or address in _GLOBAL_UNICAST
    return is_unicast and address.is_global and not any(address in network for network in _SPECIAL)
