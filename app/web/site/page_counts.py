"""Where slowapi counts page views and logins."""

from limits.storage import MemoryStorage

from app.access.counters import Windows
from app.concurrency import loop_time

PAGE_COUNTS_URI = "page-counts://"


class PageCounts(MemoryStorage):
    """`limits` ends a window by the machine's clock, which can step. A fixed window needs only `incr`."""

    STORAGE_SCHEME = ["page-counts"]  # noqa: RUF012 - the library registers the class under this attribute

    def __init__(self, uri: str) -> None:
        super().__init__(uri)
        self._by_length: dict[float, Windows] = {}

    def incr(self, key: str, expiry: float, amount: int = 1) -> int:
        return self._by_length.setdefault(expiry, Windows(expiry)).hit(key, loop_time()).count
