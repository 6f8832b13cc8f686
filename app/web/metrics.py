"""Prometheus metrics: what the order path has counted, and the league's state as this process sees it."""

import asyncio
import math
from collections.abc import Iterator, Mapping

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from app.concurrency import loop_time
from app.engine.times import DAY_MS, SECOND_MS
from app.runtime.league import League
from app.runtime.tasks import attempt
from app.store.queries.nights import job_times_ms
from app.version import release_version

_READ_EVERY_S = 1
_DATABASE_PATIENCE_S = 2


def metrics_routes(league: League) -> list[BaseRoute]:
    state = _LeagueState(league)

    async def metrics(request: Request) -> Response:
        await state.read_database()
        body = generate_latest() + generate_latest(league.gateway.metrics.registry) + generate_latest(state)
        return Response(body, headers={"cache-control": "no-store"}, media_type=CONTENT_TYPE_LATEST)

    return [Route("/metrics", metrics)]


class _LeagueState(Collector):
    def __init__(self, league: League) -> None:
        self._league = league
        # The last values read, so that ages keep growing while the database is down.
        self._job_times_ms: dict[str, int] = {}
        self._has_answered = False
        self._reading: asyncio.Task[None] | None = None
        self._began_s = 0.0

    async def read_database(self) -> None:
        """One query at a time, however many scrapes come, and none of them waits long for it."""
        if self._reading is None or (self._reading.done() and loop_time() - self._began_s > _READ_EVERY_S):
            self._began_s, self._has_answered = loop_time(), False
            self._reading = asyncio.create_task(attempt("Reading the jobs' ages", self._read()))
        if (left_s := self._began_s + _DATABASE_PATIENCE_S - loop_time()) > 0:
            await asyncio.wait([self._reading], timeout=left_s)

    async def _read(self) -> None:
        self._job_times_ms = await self._league.database.read(job_times_ms)
        self._has_answered = True

    def collect(self) -> Iterator[GaugeMetricFamily]:
        league, now_ms = self._league, self._league.clock.now_ms()
        yield _by("version", "league_build_info", "1, with the release as its label.", {release_version(): 1})
        is_open, is_slow = league.gateway.why_closed() is None, league.market_data.clock_is_slow()
        yield GaugeMetricFamily("league_accepting_commands", "1 if this process can take an order.", is_open)
        yield GaugeMetricFamily("league_database_up", "1 if the database answered in time.", self._has_answered)
        yield GaugeMetricFamily("league_clock_slow", "1 while a slow clock has entries refused.", is_slow)

        venues = league.market_data.venues()
        connected = {each.venue: each.connected for each in venues}
        listed = {each.venue: each.markets for each in venues}
        tradable = {each.venue: each.tradable for each in venues}
        yield _by("venue", "league_feed_connected", "1 while the venue's feed is connected.", connected)
        yield _by("venue", "league_feed_age_seconds", "The age of the venue's newest quote.", self._feed_ages_s(now_ms))
        yield _by("venue", "league_markets_listed", "Markets that the league lists.", listed)
        yield _by("venue", "league_markets_tradable", "Listed markets with a fresh book.", tradable)
        owed = {each.venue: each.owed for each in venues}
        yield _by("venue", "league_markets_owed_bars", "Markets whose bars from an outage have yet to come.", owed)

        # The label is not `job`, which Prometheus keeps for itself.
        ages_s = {job: (now_ms - at_ms) / SECOND_MS for job, at_ms in self._job_times_ms.items()}
        periods_ms = {
            "night": DAY_MS,
            "marks": league.rules.scoring.mark_interval_ms,
            "snapshot": league.rules.cycle_ms,
        }
        periods_s = {job: period_ms / SECOND_MS for job, period_ms in periods_ms.items()}
        yield _by("task", "league_job_age_seconds", "Since the time that the job's last run was for.", ages_s)
        yield _by("task", "league_job_period_seconds", "How often the job is due.", periods_s)

    def _feed_ages_s(self, now_ms: int) -> dict[str, float]:
        market_data, ages_s = self._league.market_data, dict.fromkeys(self._league.venues, math.inf)
        for key, instrument in market_data.instruments().items():
            if instrument.venue in ages_s and (status := market_data.market(key)) and status.quote is not None:
                age_s = max(now_ms - status.quote.at_ms, 0) / SECOND_MS
                ages_s[instrument.venue] = min(ages_s[instrument.venue], age_s)
        return ages_s


def _by(label: str, name: str, meaning: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
