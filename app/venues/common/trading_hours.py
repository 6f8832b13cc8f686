"""When a stock exchange is open, and bars that follow its sessions."""

from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property
from importlib import import_module
from operator import attrgetter
from typing import NamedTuple
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from app.engine.prices import Bar
from app.engine.times import to_datetime, to_ms

CLOSE_HOUR, EARLY_CLOSE_HOUR = 16, 13
_FIRST_DAY, _LAST_DAY = "2015-01-01", "2075-12-31"


class Session(NamedTuple):
    open_ms: int
    close_ms: int


class TradingHours:
    """`code` names a calendar of `exchange-calendars`."""

    def __init__(self, code: str) -> None:
        self._code = code

    @cached_property
    def _sessions(self) -> list[Session]:
        # Imported here because it brings in pandas, which a league without equities never needs.
        module = import_module(f"exchange_calendars.exchange_calendar_{self._code.lower()}")
        exchange = getattr(module, f"{self._code}ExchangeCalendar")(_FIRST_DAY, _LAST_DAY)
        return list(map(Session, (exchange.opens_nanos // 10**6).tolist(), (exchange.closes_nanos // 10**6).tolist()))

    def load(self) -> None:
        """The first use is slow, so call this before the event loop starts."""
        _ = self._sessions

    def session_from(self, at_ms: int) -> Session:
        """The session that is running, or else the next one."""
        return self._sessions[self._first_unclosed(at_ms)]

    def sessions_between(self, start_ms: int, end_ms: int) -> list[Session]:
        """The sessions that hold any time from `start_ms` to `end_ms`."""
        return self._sessions[self._first_unclosed(start_ms) : self._last_opened(end_ms) + 1]

    def closed_until_ms(self, at_ms: int) -> int | None:
        open_ms = self.session_from(at_ms).open_ms
        return open_ms if at_ms < open_ms else None

    def last_open_ms(self, at_ms: int) -> int:
        """The open of the session that is running, or else of the last one."""
        return self._sessions[self._last_opened(at_ms)].open_ms

    def closed_bars_span(self, count: int, span_ms: int, at_ms: int) -> tuple[int, int]:
        """Where the last `count` finished bars start and end. Bars count from each open and are cut at the close."""
        starts_ms: list[int] = []
        ends_ms: list[int] = []
        for index in range(self._last_opened(at_ms), -1, -1):
            open_ms, close_ms = self._sessions[index]
            end_ms = close_ms if close_ms <= at_ms else at_ms - (at_ms - open_ms) % span_ms
            if end_ms > open_ms:
                starts_ms += reversed(range(open_ms, end_ms, span_ms))
                ends_ms.append(end_ms)
            if len(starts_ms) >= count:
                break
        return starts_ms[:count][-1], ends_ms[0]

    def session_bars(self, bars: Iterable[Bar], span_ms: int, read_ms: int) -> list[Bar]:
        """Joins bars, oldest first, into spans counted from each open and cut at the close. Drops any out of hours."""
        joined: list[Bar] = []
        for bar in bars:
            open_ms, close_ms = self.session_from(bar.start_ms)
            if bar.start_ms < open_ms:
                continue
            start_ms = bar.start_ms - (bar.start_ms - open_ms) % span_ms
            if joined and (last := joined[-1]).start_ms == start_ms:
                high, low = max(last.high, bar.high), min(last.low, bar.low)
                joined[-1] = replace(last, high=high, low=low, close=bar.close, volume=last.volume + bar.volume)
            else:
                last_ms = max(start_ms, min(start_ms + span_ms - 1, close_ms - 1, read_ms))
                joined.append(replace(bar, start_ms=start_ms, last_ms=last_ms))
        return joined

    def _last_opened(self, at_ms: int) -> int:
        return bisect_right(self._sessions, at_ms, key=attrgetter("open_ms")) - 1

    def _first_unclosed(self, at_ms: int) -> int:
        return bisect_right(self._sessions, at_ms, key=attrgetter("close_ms"))


US_STOCK_HOURS = TradingHours("XNYS")


def hour_on_day_ms(at_ms: int, hour: int = CLOSE_HOUR) -> int:
    """That hour in New York, on the day that it is there at `at_ms`."""
    local = to_datetime(at_ms).astimezone(ZoneInfo("America/New_York"))
    return to_ms(local.replace(hour=hour, minute=0, second=0, microsecond=0))
