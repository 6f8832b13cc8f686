"""Notices a socket that is alive but sends nothing that can be used, as after a venue has changed its format."""

import logging
from enum import Enum, auto

log = logging.getLogger(__name__)

_TICKS_WITHOUT_DATA = 5
# A stray frame on a quiet socket is no fault.
_TICKS_WITH_UNKNOWN_FRAMES = 3
_SAMPLE_BYTES = 120


class FrameKind(Enum):
    DATA = auto()
    # A pong, an acknowledgement, a heartbeat or a refusal.
    CONTROL = auto()
    # Unreadable, or readable but with no price in it.
    UNKNOWN = auto()


DATA, CONTROL, UNKNOWN = FrameKind.DATA, FrameKind.CONTROL, FrameKind.UNKNOWN


class FrameWatch:
    """The socket's reader sets `has_data` and `unknown`, and its watchdog calls `tick`."""

    def __init__(self, venue: str) -> None:
        self.has_data = False
        self.unknown: bytes | None = None
        self.trouble: str | None = None
        self._venue = venue
        self._ticks = self._unknown_ticks = 0

    def tick(self) -> None:
        has_data, unknown, self.has_data, self.unknown = self.has_data, self.unknown, False, None
        if has_data:
            if self.trouble is not None:
                log.info("The frames of %s can be read again", self._venue)
            self.trouble, self._ticks, self._unknown_ticks = None, 0, 0
            return
        self._unknown_ticks += unknown is not None
        self._ticks += self._unknown_ticks > 0
        is_lasting = self._ticks >= _TICKS_WITHOUT_DATA and self._unknown_ticks >= _TICKS_WITH_UNKNOWN_FRAMES
        if is_lasting and unknown is not None and self.trouble is None:
            sample = ascii(unknown[:_SAMPLE_BYTES].decode(errors="replace"))
            self.trouble = f"Its socket sends only frames of an unknown shape, such as {sample}."
            log.warning("No prices from %s: %s", self._venue, self.trouble)
