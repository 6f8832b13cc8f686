"""The bytes of a file or of a web address."""

import json
import time
from collections.abc import Generator
from pathlib import Path

import httpx

from app.verify.faults import CannotCheck, shown

_CHUNK_BYTES = 1 << 16
_LARGEST_DOCUMENT_BYTES = 1 << 24
_TIMEOUT_S = 30
# A league limits downloads by the minute, so checking many agents in a row means waiting.
_MOST_WAITS = 3
_LONGEST_WAIT_S = 65


class NotFound(CannotCheck):
    pass


def is_address(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def chunks_of(source: str) -> Generator[bytes, None, None]:
    return _fetched(source) if is_address(source) else _read(source)


def document_at(source: str) -> bytes:
    content = bytearray()
    for chunk in chunks_of(source):
        content += chunk
        if len(content) > _LARGEST_DOCUMENT_BYTES:
            raise CannotCheck(f"{_named(source)} is larger than {_LARGEST_DOCUMENT_BYTES >> 20} MiB.")
    return bytes(content)


def _read(path: str) -> Generator[bytes, None, None]:
    try:
        with Path(path).open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise CannotCheck(
            f"Cannot read {_named(path)}: {cause}. Give a file, or an address that begins with http:// or https://."
        ) from None


def _fetched(address: str, waits: int = 0) -> Generator[bytes, None, None]:
    try:
        with httpx.stream("GET", address, timeout=_TIMEOUT_S, follow_redirects=True) as reply:
            wait_s = reply.headers.get("retry-after", "") if reply.status_code == httpx.codes.TOO_MANY_REQUESTS else ""
            if wait_s.isdecimal() and int(wait_s) <= _LONGEST_WAIT_S and waits < _MOST_WAITS:
                time.sleep(int(wait_s))
                yield from _fetched(address, waits + 1)
                return
            if not reply.is_success:
                failure = NotFound if reply.status_code == httpx.codes.NOT_FOUND else CannotCheck
                raise failure(f"{_named(address)} answered {reply.status_code}. {_refusal(reply)}".strip())
            yield from reply.iter_bytes(_CHUNK_BYTES)
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError, OverflowError) as error:
        raise CannotCheck(f"Cannot fetch {_named(address)}: {_named(str(error) or type(error).__name__)}") from None


def _refusal(reply: httpx.Response) -> str:
    try:
        return _named(json.loads(next(reply.iter_bytes(_CHUNK_BYTES), b""))["error"]["message"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""


def _named(text: object) -> str:
    return shown(text, longest=300)
