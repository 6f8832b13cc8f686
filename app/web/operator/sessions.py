"""The operator's password, and the signed cookie that stands in for it afterwards."""

import asyncio
import secrets
from base64 import urlsafe_b64encode
from functools import partial
from hashlib import sha256, sha384

from argon2 import PasswordHasher, extract_parameters
from argon2.exceptions import InvalidHashError, VerificationError
from cryptography.fernet import Fernet
from itsdangerous import Signer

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
    """Any process can check a cookie. A new password ends them all, and the store lists those that have signed out."""

    def __init__(self, secret: bytes, password_hash: str) -> None:
        check_password_hash(password_hash)
        self._password_hash = password_hash
        # SHA-384 fills its last base64 digit, so no digit of a signature can be changed unnoticed.
        signer = partial(Signer, secret, key_derivation="hmac", digest_method=sha384)
        self._cookies, self._forms = signer(f"session:{password_hash}"), signer(f"form:{password_hash}")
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
        """The cookie holds its own end, because a `TimestampSigner` would go by the machine's clock."""
        return self._cookies.sign(f"{now_ms + SESSION_MS}.{secrets.token_hex(16)}").decode()

    def is_valid(self, session: str, now_ms: int) -> bool:
        return self._cookies.validate(session) and now_ms < end_of(session)

    def form_token(self, session: str) -> str:
        """Goes in every form. Another site can make a browser post, but cannot read this.

        Each drawing of the page has its own, which tells a form that is sent twice from one that is filled in twice.
        """
        drawing = secrets.token_hex(8)
        return f"{drawing}.{self._forms.get_signature(f'{session} {drawing}').decode()}"

    def is_form_token(self, session: str, token: str) -> bool:
        drawing, _, signature = token.partition(".")
        return self._forms.verify_signature(f"{session} {drawing}", signature)


def end_of(session: str) -> int:
    return int(session.partition(".")[0])


def cipher_of(session: str) -> Fernet:
    """For what a session was told, which may be an invite or a key. The store never has the cookie that opens it."""
    return Fernet(urlsafe_b64encode(sha256(f"outcome {session}".encode()).digest()))
