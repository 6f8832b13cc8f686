"""Reading what the operator types: a length of time, and a line of text."""

import re
import unicodedata

from app.contract.fields import shown
from app.engine.refusal import Code, Refusal
from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS

_UNITS_MS = {"s": SECOND_MS, "m": MINUTE_MS, "h": HOUR_MS, "d": DAY_MS, "w": 7 * DAY_MS}
_DURATION = re.compile(r"([1-9][0-9]{0,4}) ?(s|sec(?:ond)?s?|m|min(?:ute)?s?|h|hours?|d|days?|w|weeks?)")


def end_after(duration: str | None, now_ms: int) -> int | None:
    """When that length of time from now ends, or None if none is given."""
    if not duration or duration.isspace():
        return None
    if (match := _DURATION.fullmatch(duration.strip().lower())) is None:
        raise Refusal(Code.INVALID_REQUEST, f"{shown(duration)} is not a length of time.", hint="Write 30m, 12h or 7d.")
    return now_ms + int(match[1]) * _UNITS_MS[match[2][0]]


def one_line(text: str | None, what: str, longest: int) -> str | None:
    """The text with its spacing tidied, or None if there is none."""
    line = " ".join((text or "").split())
    if any(unicodedata.category(char) in ("Cc", "Cs") for char in line):
        raise Refusal(
            Code.INVALID_REQUEST, f"{what} is plain text, and this one holds a control character or a bad byte."
        )
    if len(line) > longest:
        raise Refusal(Code.INVALID_REQUEST, f"{what} has at most {longest} characters, and this one has {len(line)}.")
    return line or None
