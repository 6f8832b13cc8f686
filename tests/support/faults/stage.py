"""The split topology on a PostgreSQL and a Redis of its own, and each way to break it."""

import os
import signal
import time
from contextlib import ExitStack
from urllib.parse import urlsplit

import psycopg

from tests.support.exchange import Exchange
from tests.support.exchange_markets import HOUR_MS, default_markets
from tests.support.faults.traffic import FIRST_BIDS
from tests.support.faults.wire import Wire
from tests.support.server import wait_for
from tests.support.services import PostgresServer, RedisServer
from tests.support.topology import Topology, leads

PATIENCE_S = 90
_HOUR_COMES_IN_MS = 20_000

# Deferred, so that it is the COMMIT that fails, with the error of a full disk.
_FULL_DISK = """
    CREATE TABLE disk AS SELECT false AS is_full;
    CREATE FUNCTION write_to_disk() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF (SELECT is_full FROM disk) THEN RAISE disk_full USING MESSAGE = 'No space left on device'; END IF;
        RETURN NULL;
    END $$;
""" + "".join(
    f"CREATE CONSTRAINT TRIGGER disk AFTER INSERT OR UPDATE ON {table} INITIALLY DEFERRED "
    "FOR EACH ROW EXECUTE FUNCTION write_to_disk();"
    for table in ("ledger", "markets", "settlements")
)


class Stage:
    """A fault takes a `random.Random`, and returns when it is over. `mend` then starts what was killed."""

    def __init__(self, folder):
        self.agents = []
        self._folder = folder

    def __enter__(self):
        with ExitStack() as stack:
            self.postgres, self.redis = stack.enter_context(PostgresServer()), stack.enter_context(RedisServer())
            self.exchange = exchange = stack.enter_context(Exchange(heartbeat_s=0.1, instruments_per_page=100))
            for venue in ("bybit", "hyperliquid"):
                for symbol in default_markets(venue).keys() - {s for v, s in FIRST_BIDS if v == venue}:
                    exchange.set_turnover(venue, symbol, "1")
            socket_port = urlsplit(exchange.urls("bybit")[0]).port
            self._feed, self._store = (stack.enter_context(Wire(port)) for port in (socket_port, self.postgres.port))
            self.database_url = self.postgres.create_database()
            env = exchange.env | {"LEAGUE_DATABASE_URL": self.database_url, "LEAGUE_REDIS_URL": self.redis.url()}
            self.league = Topology(self._folder, env)
            for engine in self.league.engines:
                for name, value in env.items():
                    value = value.replace(f":{socket_port}/", f":{self._feed.port}/")
                    engine.env[name] = value.replace(f":{self.postgres.port}/", f":{self._store.port}/")
            # To just before a noon, for Hyperliquid settles only on the hour.
            exchange.shift_clock((12 * HOUR_MS - _HOUR_COMES_IN_MS - exchange.now_ms()) % (24 * HOUR_MS))
            stack.enter_context(self.league)
            self._execute(_FULL_DISK)
            self._killed, self._stack = [], stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def mend(self):
        while self._killed:
            self._killed.pop().start(until="alive")
        wait_for(lambda: leads(self.league.jobs[0], "jobs"), "the jobs to be taken up", PATIENCE_S)
        self.wait_for_a_trade(time.monotonic())

    def wait_for_a_trade(self, since_s):
        """Returns the seconds until a command that was sent after `since_s` took effect and was acknowledged."""

        def answers_s():
            return [came_s for agent in self.agents for sent_s, came_s in agent.traded_s[-20:] if sent_s > since_s]

        return min(wait_for(answers_s, "the league to trade again", PATIENCE_S)) - since_s

    # Each fault of the engine returns the seconds until a standby traded.

    def kill_engine(self, chance):
        engine, since_s = self._leader(), time.monotonic()
        self._kill(engine)
        return time.monotonic() - since_s + self.wait_for_a_trade(time.monotonic())

    def pause_engine(self, chance):
        engine = self._leader()
        os.kill(engine.process.pid, signal.SIGSTOP)
        try:
            taken_s = self.wait_for_a_trade(time.monotonic())
        finally:
            os.kill(engine.process.pid, signal.SIGCONT)
        wait_for(lambda: not leads(engine, "engine"), "the woken engine to stand by", PATIENCE_S)
        return taken_s

    def kill_api(self, chance):
        self._kill(chance.choice(self.league.apis))

    def kill_jobs(self, chance):
        self._kill(self.league.jobs[0])

    def restart_redis(self, chance):
        self._restart(self.redis, chance, crash=True)

    def flush_redis(self, chance):
        self.redis.flush()

    def restart_postgres(self, chance):
        self._restart(self.postgres, chance, crash=False)

    def crash_postgres(self, chance):
        self._restart(self.postgres, chance, crash=True)

    def fill_disk(self, chance):
        failures = self._failed_commits()
        self._execute("UPDATE disk SET is_full = true")
        wait_for(lambda: self._failed_commits() > failures, "a commit to fail", PATIENCE_S)
        time.sleep(chance.uniform(0, 1.5))
        self._execute("UPDATE disk SET is_full = false")

    def lose_commit_reply(self, chance):
        assert self._store.break_a_commit(delivered=True).wait(PATIENCE_S), "nothing was committed"

    def strand_commit(self, chance):
        assert self._store.break_a_commit(delivered=False).wait(PATIENCE_S), "nothing was committed"

    def cut_feed(self, chance):
        venues = chance.choice((["bybit"], ["hyperliquid"], ["bybit", "hyperliquid"]))
        for venue in venues:
            self.exchange.refuse(venue)
        time.sleep(chance.uniform(0, 1.5))
        for venue in venues:
            self.exchange.restore(venue)

    def lag_feed(self, chance):
        self._feed.lag_s = lag_s = chance.uniform(0.3, 2)
        time.sleep(lag_s + 1)
        self._feed.lag_s = 0

    def _leader(self):
        def alone():
            leaders = [engine for engine in self.league.engines if leads(engine, "engine")]
            return len(leaders) == 1 and leaders[0]

        return wait_for(alone, "one engine to lead", PATIENCE_S)

    def _kill(self, server):
        server.kill()
        self._killed.append(server)

    def _restart(self, service, chance, *, crash):
        service.stop(crash=crash)
        time.sleep(chance.uniform(0, 1))
        service.start()

    def _failed_commits(self):
        return sum(engine.log.count("No space left on device") for engine in self.league.engines)

    def _execute(self, statement):
        with psycopg.connect(self.database_url, autocommit=True) as connection:
            connection.execute(statement)


# Faults of different parts may overlap.
FAULTS = {
    "engine": (Stage.kill_engine, Stage.pause_engine),
    "api": (Stage.kill_api,),
    "jobs": (Stage.kill_jobs,),
    "redis": (Stage.restart_redis, Stage.flush_redis),
    "postgres": (
        Stage.restart_postgres,
        Stage.crash_postgres,
        Stage.fill_disk,
        Stage.lose_commit_reply,
        Stage.strand_commit,
    ),
    "feed": (Stage.cut_feed, Stage.lag_feed),
}
