"""What a call to a league can raise."""

import time
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING

import msgspec

from skill_league.types.errors import Code, ErrorView

if TYPE_CHECKING:
    import httpx


class LeagueError(Exception):
    """A call that did not succeed."""


class Unreachable(LeagueError):
    """No answer could be read. A command may still have taken effect: the account will show."""


class Refused(LeagueError):
    """The league refused the call. `code` is for programs, such as `stop_wrong_side`; `hint` says what would pass.

    A command that came too late has the `trade` or the `order` as it ended.
    """

    def __init__(self, status: int, error: ErrorView, retry_after_s: float | None) -> None:
        super().__init__(f"{error.code}: {error.message}" + (f" ({error.hint})" if error.hint else ""))
        self.status = status
        self.code = error.code
        self.message = error.message
        self.field = error.field
        self.hint = error.hint
        self.retryable = error.retryable
        self.retry_after_s = retry_after_s
        self.trade = error.trade
        self.order = error.order


def is_season_over(error: LeagueError) -> bool:
    return isinstance(error, Refused) and error.code == Code.SEASON_OVER


def refusal_in(response: "httpx.Response") -> Refused:
    status = response.status_code
    try:
        error = msgspec.convert({"retryable": False} | response.json()["error"], ErrorView)
    except (ValueError, LookupError, TypeError):
        # A proxy in front of the league answers in its own way.
        moved = f" to {response.headers['location']}" if response.has_redirect_location else ""
        message = f"{response.url.host} answered {status} {response.reason_phrase}{moved}."
        error = ErrorView(f"http_{status}", message, retryable=status in (408, 429) or status >= 500)
    return Refused(status, error, retry_after_s(response))


def retry_after_s(response: "httpx.Response", now_s: float | None = None) -> float | None:
    """The `Retry-After` header in seconds. It may hold a date instead, which counts from `now_s` or from now."""
    header = response.headers.get("retry-after", "").strip()
    if header.isascii() and header.isdigit():
        return float(header)
    with suppress(ValueError, OverflowError):
        at = parsedate_to_datetime(header)
        return max(0.0, at.replace(tzinfo=at.tzinfo or UTC).timestamp() - (time.time() if now_s is None else now_s))
    return None
