"""One line of the output of `league doctor`."""

from typing import Literal

from msgspec import Struct

Verdict = Literal["ok", "note", "FAULT"]


class Finding(Struct, frozen=True):
    """A "note" is advice: the league still works."""

    verdict: Verdict
    subject: str
    text: str
