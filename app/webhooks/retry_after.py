"""A receiver's `Retry-After` header."""

from datetime import UTC
from email.utils import parsedate_to_datetime

from app.engine.times import DAY_MS, SECOND_MS

LONGEST_WAIT_MS = DAY_MS
_LONGEST_NUMBER = 100


def retry_after_ms(header: str, now_ms: int) -> int:
    """The wait that it asks for, as seconds or as a date, up to a day. Zero if it cannot be read."""
    try:
        if header.isascii() and header.isdigit():
            wait_ms = int(header.lstrip("0")[:_LONGEST_NUMBER] or 0) * SECOND_MS
        else:
            at = parsedate_to_datetime(header)
            wait_ms = round(at.replace(tzinfo=at.tzinfo or UTC).timestamp() * SECOND_MS) - now_ms
    except (ValueError, OverflowError):
        return 0
    return max(0, min(wait_ms, LONGEST_WAIT_MS))
