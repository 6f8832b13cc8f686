"""Keeps the reviews' checkpoints recent, so that a reader has little to add."""

from app.leaderboard.reviews import update_reviews
from app.runtime.league import League
from app.runtime.tasks import repeat

_PERIOD_S = 300
# Nobody waits for this job. At half of the time, a backlog of years would double the latency of orders.
_SHARE = 0.15


async def keep_reviews(league: League) -> None:
    await repeat("Updating the reviews", _PERIOD_S, lambda: update_reviews(league, _SHARE))
