"""Makes keys and invite codes, and the digests under which they and network addresses are stored."""

import hmac
import secrets
from base64 import urlsafe_b64encode
from hashlib import sha256
from ipaddress import IPv6Address, ip_address, ip_network

OWNER_PREFIX = "slo_"
RUN_KEY_PREFIX = "slp_"

_INVITE_PREFIX = "sli_"
_INVITE_BYTES = 16


def new_key(seed: bytes | None = None) -> str:
    """Random, unless it is derived from a secret seed."""
    return f"slk_{_token('key', seed)}"


def _token(purpose: str, seed: bytes | None) -> str:
    raw = secrets.token_bytes(32) if seed is None else hmac.digest(seed, purpose.encode(), "sha256")
    return urlsafe_b64encode(raw).decode().rstrip("=")


def new_owner_key(seed: bytes | None = None) -> str:
    return OWNER_PREFIX + _token("owner", seed)


def new_run_key() -> str:
    return f"{RUN_KEY_PREFIX}{secrets.token_urlsafe(32)}"


def new_run_token() -> str:
    """The secret in a practice run's address. It is shaped like a key, so that texts and logs blank it."""
    return f"slu_{secrets.token_urlsafe(32)}"


def new_invite_code() -> str:
    return _INVITE_PREFIX + secrets.token_hex(_INVITE_BYTES)


def invite_hash(code: str) -> str:
    """Letter case is ignored, except after the prefix of the first release's codes, which are shorter and use both."""
    prefix, rest = code[: len(_INVITE_PREFIX)], code[len(_INVITE_PREFIX) :]
    return secret_hash(prefix.lower() + (rest.lower() if len(rest) == 2 * _INVITE_BYTES else rest))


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
