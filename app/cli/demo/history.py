"""Stores the demo's past prices before it serves, so that practice works from the first moment."""

from sqlmodel import Session

from app.engine.times import DAY_MS, MINUTE_MS, floor_ms
from app.market.history import Timeline
from app.market.replay import Replay
from app.store.queries.price_fetches import Fetched, fetched_spans, note_fetched
from app.store.queries.price_history import save_history


def store_past_prices(session: Session, timeline: Timeline, label: str, now_ms: int) -> None:
    """Only at the first start: from then on the league keeps its history up, as a live one does."""
    if fetched_spans(session):
        return
    start_ms, end_ms = timeline.start_ms, floor_ms(now_ms, MINUTE_MS)
    if isinstance(timeline, Replay):
        # Only whole days, since a day has one label. They count as imported, to be kept however long the recording is.
        start_ms = floor_ms(min(end_ms, timeline.recorded_until_ms), DAY_MS)
        save_history(session, timeline.between(timeline.start_ms, start_ms), imported=True)
    rest = timeline.between(start_ms, end_ms)
    rest.label = label
    save_history(session, rest)
    for instrument in timeline.instruments:
        note_fetched(session, instrument.market, Fetched(0, end_ms, end_ms))
