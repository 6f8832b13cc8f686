"""The league's clock."""

import time


class Clock:
    """The machine's time, corrected by its offset from a venue's time service."""

    def __init__(self, offset_ms: int = 0) -> None:
        self.offset_ms = offset_ms

    def now_ms(self) -> int:
        return time.time_ns() // 1_000_000 + self.offset_ms
