"""Each way to break the stage. A fault takes a `random.Random` and returns when it is over.

One that blinds the league has prices cross stops meanwhile and come back, so that only bars can reveal it.
"""

import os
import signal
import time

from tests.support.exchange_markets import HOUR_MS, MINUTE_MS
from tests.support.faults.prices import VENUES
from tests.support.faults.stage import PATIENCE_S
from tests.support.server import wait_for
from tests.support.topology import leads

DAY_MS = 24 * HOUR_MS


# Each fault of the engine returns the seconds until a standby traded.


def kill_engine(stage, chance):
    engine = stage.leader()
    stage.exchange.begin_gap()
    began_s = time.monotonic()
    stage.kill(engine)
    stage.cross_stops()
    return time.monotonic() - began_s + stage.wait_for_a_trade()


def pause_engine(stage, chance):
    engine = stage.leader()
    stage.exchange.begin_gap()
    os.kill(engine.process.pid, signal.SIGSTOP)
    try:
        stage.cross_stops()
        taken_s = stage.wait_for_a_trade()
    finally:
        os.kill(engine.process.pid, signal.SIGCONT)
    wait_for(lambda: not leads(engine, "engine"), "the woken engine to stand by", PATIENCE_S)
    return taken_s


def kill_api(stage, chance):
    stage.kill(chance.choice(stage.league.apis))


def kill_jobs(stage, chance):
    stage.kill(stage.league.jobs[0])


def stop_for_a_day(stage, chance):
    stage.exchange.begin_gap()
    for server in stage.league.everything:
        stage.kill(server)
    # It ends just before an hour, so that new rates fall due while the day's bars are being fetched.
    to_the_hour_ms = -stage.clock.now_ms() % HOUR_MS
    stage.exchange.skip_unwatched(DAY_MS + to_the_hour_ms - chance.randrange(10_000, 90_000), stage.spikes)


def restart_redis(stage, chance):
    stage.redis.stop(crash=True)
    time.sleep(chance.uniform(0, 1))
    stage.redis.start()


def flush_redis(stage, chance):
    stage.redis.flush()


def restart_postgres(stage, chance, crash=False):
    stage.exchange.begin_gap()
    stage.postgres.stop(crash=crash)
    time.sleep(chance.uniform(0, 1))
    stage.cross_stops()
    stage.postgres.start()


def crash_postgres(stage, chance):
    restart_postgres(stage, chance, crash=True)


def fill_disk(stage, chance, for_ms=0):
    def failed_commits():
        return sum(engine.log.count("No space left on device") for engine in stage.league.engines)

    failures = failed_commits()
    stage.exchange.begin_gap()
    stage.execute("UPDATE disk SET is_full = true")
    wait_for(lambda: failed_commits() > failures, "a commit to fail", PATIENCE_S)
    stage.cross_stops()
    time.sleep(chance.uniform(0, 1.5))
    stage.skip(for_ms)
    stage.execute("UPDATE disk SET is_full = false")


def fill_disk_for_long(stage, chance):
    fill_disk(stage, chance, for_ms=chance.randrange(25_000, 70_000))


def lose_commit_reply(stage, chance, delivered=True):
    stage.exchange.begin_gap()
    broken = stage.store.break_a_commit(delivered=delivered)
    stage.cross_stops()
    # The agents may all be waiting for bars, and fill nothing until time has passed.
    if not broken.wait(2):
        assert stage.skip_until(broken.is_set, 20 * MINUTE_MS), "nothing was committed"


def strand_commit(stage, chance):
    lose_commit_reply(stage, chance, delivered=False)


def cut_feed(stage, chance):
    venues = _some_venues(chance)
    stage.exchange.begin_gap(venues)
    for venue in venues:
        stage.exchange.refuse(venue)
    stage.cross_stops(venues)
    time.sleep(chance.uniform(0, 1.5))
    for venue in venues:
        stage.exchange.restore(venue)


def lag_feed(stage, chance):
    stage.feed.lag_s = lag_s = chance.uniform(0.3, 2)
    time.sleep(lag_s + 1)
    stage.feed.lag_s = 0


def close_sockets_twice(stage, chance):
    """The stops are crossed in the second gap, when the first has used up most of a minute's weight."""
    _close_sockets(stage, VENUES)
    stage.skip(8000)
    _close_sockets(stage, VENUES)
    stage.cross_stops()


def fail_rest(stage, chance, meanwhile=lambda: None):
    """The socket is back at once, and the bars of its gap cannot be had."""
    venues = _some_venues(chance)
    for venue in venues:
        stage.exchange.fail_rest(venue, chance.choice((500, 502, 503)), "Unavailable.")
    _close_sockets(stage, venues)
    stage.cross_stops(venues)
    stage.skip(5000)
    meanwhile()
    for venue in venues:
        stage.exchange.restore(venue)


def fail_rest_for_long(stage, chance):
    """Longer than accounts wait, so they trade again with their bars still owed."""

    def trade_on():
        stage.skip(5 * MINUTE_MS + 10_000)
        time.sleep(3)
        # Some trades end at a later crossing, before the bars of the first have come.
        stage.exchange.spike(dict(chance.sample(sorted(stage.spikes.items()), 10)))

    fail_rest(stage, chance, trade_on)


def step_clock_ahead(stage, chance, sign=1):
    stage.clock.set_wrong_by(sign * chance.choice((2 * MINUTE_MS, 3 * DAY_MS, 20 * DAY_MS)))
    stage.skip(12_000)
    stage.cross_stops()
    stage.skip(12_000)
    stage.clock.set_wrong_by(0)


def step_clock_back(stage, chance):
    step_clock_ahead(stage, chance, sign=-1)


def _some_venues(chance):
    return chance.choice((VENUES[:1], VENUES[1:], VENUES))


def _close_sockets(stage, venues):
    stage.exchange.begin_gap(venues)
    for venue in venues:
        stage.exchange.drop(venue, clean=True)


# Faults of different parts may overlap, but a fault of the whole league comes alone.
FAULTS = {
    "league": (stop_for_a_day,),
    "engine": (kill_engine, pause_engine),
    "api": (kill_api,),
    "jobs": (kill_jobs,),
    "redis": (restart_redis, flush_redis),
    "postgres": (restart_postgres, crash_postgres, fill_disk, fill_disk_for_long, lose_commit_reply, strand_commit),
    "feed": (cut_feed, lag_feed, close_sockets_twice, fail_rest, fail_rest_for_long),
    "clock": (step_clock_ahead, step_clock_back),
}
# These take half a minute each, so a long run draws them half as often.
SLOW_FAULTS = (stop_for_a_day, fail_rest_for_long)
