"""Makes keys and invite codes, and the digests under which they and network addresses are stored."""

import hmac
import secrets
from hashlib import sha256
from ipaddress import IPv6Address, ip_address, ip_network

OWNER_PREFIX = "slo_"
RUN_KEY_PREFIX = "slp_"


def new_key() -> str:
    return f"slk_{secrets.token_urlsafe(32)}"


def new_owner_key() -> str:
    return f"{OWNER_PREFIX}{secrets.token_urlsafe(32)}"


def new_run_key() -> str:
    return f"{RUN_KEY_PREFIX}{secrets.token_urlsafe(32)}"


def new_run_token() -> str:
    """The secret in a practice run's address. It is shaped like a key, so that texts and logs blank it."""
    return f"slu_{secrets.token_urlsafe(32)}"


def new_invite_code() -> str:
    return f"sli_{secrets.token_urlsafe(16)}"


def secret_hash(secret: str) -> str:
    """A plain hash is enough: these secrets are random and long, so there is nothing to guess from."""
    return sha256(secret.encode(errors="replace")).hexdigest()


def address_hmac(secret: bytes, address: str) -> str:
    """IPv6 addresses are grouped by /64, because whoever has one address has the whole block."""
    try:
        parsed = ip_address(address)
    except ValueError:
        name = address
    else:
        if isinstance(parsed, IPv6Address):
            name = str(parsed.ipv4_mapped or ip_network((int(parsed), 64), strict=False))
        else:
            name = str(parsed)
    return hmac.digest(secret, b"address:" + name.encode(errors="replace"), "sha256").hex()[:32]
