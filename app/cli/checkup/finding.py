"""One line of the output of `league doctor`."""

from typing import Literal

from msgspec import Struct


class Finding(Struct, frozen=True):
    """A "note" is advice: the league still works."""

    verdict: Literal["ok", "note", "FAULT"]
    subject: str
    text: str
