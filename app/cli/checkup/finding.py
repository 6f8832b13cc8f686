"""One line of a check-up."""

from typing import Literal

from msgspec import Struct


class Finding(Struct, frozen=True):
    """A note is worth reading, but the league works."""

    verdict: Literal["ok", "note", "FAULT"]
    subject: str
    text: str
