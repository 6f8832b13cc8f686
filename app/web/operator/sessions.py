"""The operator's password, and the signed cookie that stands in for it afterwards."""

import asyncio
import hmac
import secrets

from argon2 import PasswordHasher, extract_parameters
from argon2.exceptions import InvalidHashError, VerificationError

from app.engine.times import HOUR_MS
from app.settings import SetupError

SESSION_MS = 8 * HOUR_MS
_MOST_WAITING = 8


class TooManyLogins(Exception):
    """Too many passwords are waiting to be checked."""


def check_password_hash(password_hash: str) -> None:
    try:
        extract_parameters(password_hash)
    except InvalidHashError:
        raise SetupError(
            "LEAGUE_OPERATOR_PASSWORD_HASH is not an argon2 hash. Make one with `league admin password`, "
            "and put it in single quotes, because it holds dollar signs."
        ) from None


class Sessions:
    """Nothing is stored, so any process can check a session. A new password ends them all."""

    def __init__(self, secret: bytes, password_hash: str) -> None:
        check_password_hash(password_hash)
        self._password_hash = password_hash
        self._key = hmac.digest(secret, b"operator:" + password_hash.encode(), "sha256")
        # A check takes a core and tens of megabytes, so they go one at a time.
        self._turn = asyncio.Lock()
        self._waiting = 0

    async def is_password(self, password: str) -> bool:
        if self._waiting >= _MOST_WAITING:
            raise TooManyLogins
        self._waiting += 1
        try:
            async with self._turn:
                attempt = password.encode(errors="replace")
                return await asyncio.to_thread(PasswordHasher().verify, self._password_hash, attempt)
        except VerificationError:
            return False
        finally:
            self._waiting -= 1

    def begin(self, now_ms: int) -> str:
        claim = f"{now_ms + SESSION_MS}.{secrets.token_hex(16)}"
        return f"{claim}.{self._sign('session', claim)}"

    def is_valid(self, session: str, now_ms: int) -> bool:
        claim, _, signature = session.rpartition(".")
        return _same(signature, self._sign("session", claim)) and now_ms < int(claim.partition(".")[0])

    def form_token(self, session: str) -> str:
        """Goes in every form. Another site can make a browser post, but cannot read this."""
        return self._sign("form", session)

    def is_form_token(self, session: str, token: str) -> bool:
        return _same(token, self.form_token(session))

    def _sign(self, purpose: str, text: str) -> str:
        return hmac.digest(self._key, f"{purpose}:{text}".encode(errors="replace"), "sha256").hex()


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())
