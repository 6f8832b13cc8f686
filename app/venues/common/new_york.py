"""When the US stock market is open."""

from bisect import bisect_right
from functools import cache
from operator import attrgetter
from typing import NamedTuple
from zoneinfo import ZoneInfo

from app.engine.times import to_datetime, to_ms

# The venue whose markets keep these hours.
VENUE = "yahoo"
CLOSE_HOUR = 16
EARLY_CLOSE_HOUR = 13

_FIRST_DAY, _LAST_DAY = "2015-01-01", "2075-12-31"


class Session(NamedTuple):
    open_ms: int
    close_ms: int


@cache
def calendar() -> list[Session]:
    """Every session, oldest first. The first call is slow, so make it before the event loop starts."""
    # Imported here because it brings in pandas, which a league without equities never needs.
    from exchange_calendars.exchange_calendar_xnys import XNYSExchangeCalendar  # type: ignore[import-untyped]

    exchange = XNYSExchangeCalendar(_FIRST_DAY, _LAST_DAY)
    return list(map(Session, (exchange.opens_nanos // 10**6).tolist(), (exchange.closes_nanos // 10**6).tolist()))


def session_from(at_ms: int) -> Session:
    """The session that is running, or else the next one."""
    return calendar()[_first_unclosed(at_ms)]


def sessions_between(start_ms: int, end_ms: int) -> list[Session]:
    """The sessions that hold any time from `start_ms` to `end_ms`."""
    return calendar()[_first_unclosed(start_ms) : _last_opened(end_ms) + 1]


def closed_until_ms(at_ms: int) -> int | None:
    open_ms = session_from(at_ms).open_ms
    return open_ms if at_ms < open_ms else None


def last_open_ms(at_ms: int) -> int:
    """The open of the session that is running, or else of the last one."""
    return calendar()[_last_opened(at_ms)].open_ms


def closed_bars_span(count: int, span_ms: int, at_ms: int) -> tuple[int, int]:
    """Where the last `count` finished bars start and end, if they count from each open and are cut at the close."""
    starts_ms: list[int] = []
    ends_ms: list[int] = []
    for index in range(_last_opened(at_ms), -1, -1):
        open_ms, close_ms = calendar()[index]
        end_ms = close_ms if close_ms <= at_ms else at_ms - (at_ms - open_ms) % span_ms
        if end_ms > open_ms:
            starts_ms += reversed(range(open_ms, end_ms, span_ms))
            ends_ms.append(end_ms)
        if len(starts_ms) >= count:
            break
    return starts_ms[:count][-1], ends_ms[0]


def hour_on_day_ms(at_ms: int, hour: int = CLOSE_HOUR) -> int:
    """That hour in New York, on the day that it is there at `at_ms`."""
    local = to_datetime(at_ms).astimezone(ZoneInfo("America/New_York"))
    return to_ms(local.replace(hour=hour, minute=0, second=0, microsecond=0))


def _last_opened(at_ms: int) -> int:
    return bisect_right(calendar(), at_ms, key=attrgetter("open_ms")) - 1


def _first_unclosed(at_ms: int) -> int:
    return bisect_right(calendar(), at_ms, key=attrgetter("close_ms"))
