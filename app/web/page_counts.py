"""Where slowapi counts page views and logins."""

import time

from limits.storage import MemoryStorage

PAGE_COUNTS_URI = "page-counts://"


class PageCounts(MemoryStorage):
    """`limits` ends a window by the machine's clock, so one opened before a step back would last for days."""

    STORAGE_SCHEME = ["page-counts"]  # noqa: RUF012 - the library registers the class under this attribute

    def incr(self, key: str, expiry: float, amount: int = 1) -> int:
        if self.get_expiry(key) > time.time() + expiry + 1:
            self.clear(key)
        return super().incr(key, expiry, amount)
