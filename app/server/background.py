"""The list of background tasks. Each runs until it is cancelled, and is restarted if it ends or fails."""

from collections.abc import Callable, Coroutine
from typing import Any, Literal, NamedTuple

from app.access.blocks import follow_blocks
from app.access.daily_writes import save_daily_writes
from app.access.last_seen import write_last_seen
from app.health.watch import report_for_jobs, watch_health
from app.jobs.backups import back_up_on_schedule
from app.jobs.freezing import freeze_idle_agents
from app.jobs.retention import forget_what_has_expired
from app.jobs.reviews import keep_reviews
from app.jobs.schedule import score_each_night, share_the_clock, take_marks
from app.jobs.venue_check import check_against_venues
from app.jobs.visits import write_visits
from app.practice.runs import expire_runs, free_idle_runs
from app.runtime.league import League
from app.snapshots.job import build_snapshots
from app.views.notices import follow_notice
from app.webhooks.delivery import deliver_webhooks

Work = Callable[[League], Coroutine[Any, Any, None]]


class Background(NamedTuple):
    """`api` work runs in every process that serves requests; `jobs` work runs once in the whole league."""

    role: Literal["api", "jobs"]
    run: Work

    @property
    def name(self) -> str:
        return self.run.__name__


BACKGROUND_WORK = (
    Background("api", follow_blocks),
    Background("api", follow_notice),
    Background("api", save_daily_writes),
    Background("api", write_last_seen),
    Background("api", write_visits),
    Background("api", free_idle_runs),
    Background("api", watch_health),
    Background("jobs", back_up_on_schedule),
    Background("jobs", report_for_jobs),
    Background("jobs", freeze_idle_agents),
    Background("jobs", forget_what_has_expired),
    Background("jobs", expire_runs),
    Background("jobs", take_marks),
    Background("jobs", score_each_night),
    Background("jobs", keep_reviews),
    Background("jobs", check_against_venues),
    Background("jobs", share_the_clock),
    Background("jobs", build_snapshots),
    Background("jobs", deliver_webhooks),
)
