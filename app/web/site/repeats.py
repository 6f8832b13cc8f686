"""Makes a form that shows a new key safe to send twice.

The form carries a random token, from which the key is derived. So the browser that sent it can send it again and see
the same key, while the league stores neither the token nor the key.
"""

import hmac
import secrets

from app.access.call import Call
from app.engine.codec import encode
from app.engine.times import MINUTE_MS

REPEATABLE_MS = 15 * MINUTE_MS

_TOKEN_BYTES = 24


def new_token() -> str:
    return secrets.token_urlsafe(_TOKEN_BYTES)


def key_seed(call: Call, token: str, *purpose: str | None) -> bytes | None:
    """None if the token is short enough to guess."""
    if len(token) < _TOKEN_BYTES:
        return None
    return hmac.digest(call.league.secret, encode((token, purpose, call.client)), "sha256")
