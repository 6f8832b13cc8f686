"""Bars that follow the US stock market's sessions."""

from collections.abc import Iterable

from msgspec.structs import replace

from app.engine.prices import Bar, split_market
from app.venues.common.new_york import VENUE, session_from


def ends_session(bar: Bar) -> bool:
    """Such a bar is finished, though it may be short."""
    return split_market(bar.market)[0] == VENUE and bar.last_ms + 1 == session_from(bar.start_ms).close_ms


def in_sessions(bars: Iterable[Bar], span_ms: int, read_ms: int) -> list[Bar]:
    """Joins bars, oldest first, into spans counted from each open and cut at the close. Those out of hours go."""
    joined: list[Bar] = []
    for bar in bars:
        open_ms, close_ms = session_from(bar.start_ms)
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
