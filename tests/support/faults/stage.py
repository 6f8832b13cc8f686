"""The split topology on a PostgreSQL, a Redis, an exchange and a clock of its own."""

import itertools
import threading
import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psycopg

from tests.support.exchange_markets import HOUR_MS, MINUTE_MS
from tests.support.faults.clock import ClockedServer, RunClock
from tests.support.faults.prices import VENUES, SimulatedVenues
from tests.support.faults.wire import Wire
from tests.support.server import wait_for
from tests.support.services import PostgresServer, RedisServer
from tests.support.topology import Topology, leads

PATIENCE_S = 90
_NOON_COMES_IN_MS = 90_000
# Far less than the silence that counts as a gap. Skips do make some reads from Redis time out, which is one more fault.
_SKIP_MS = 2000
_SKIP_PAUSE_S = 0.06
_LONGEST_CATCH_UP_MS = 30 * MINUTE_MS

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
    def __init__(self, folder, seed, per_venue):
        # For this round, the markets that spike in a gap, and which way.
        self.spikes = {}
        self.folder, self._seed, self._per_venue = Path(folder), seed, per_venue
        self._killed = []
        self._skipping = threading.Lock()
        self._probed = itertools.cycle(f"SIM{n}USDT" for n in range(per_venue))

    def __enter__(self):
        with ExitStack() as stack:
            self.postgres, self.redis = stack.enter_context(PostgresServer()), stack.enter_context(RedisServer())
            self.clock = clock = RunClock(self.folder / "clock")
            clock.skip((12 * HOUR_MS - _NOON_COMES_IN_MS - clock.now_ms()) % (24 * HOUR_MS))
            self.exchange = exchange = stack.enter_context(SimulatedVenues(clock, self._seed, self._per_venue))
            socket_port = urlsplit(exchange.urls("bybit")[0]).port
            self.feed, self.store = (stack.enter_context(Wire(port)) for port in (socket_port, self.postgres.port))
            self.database_url = self.postgres.create_database()
            env = exchange.env | {"LEAGUE_DATABASE_URL": self.database_url, "LEAGUE_REDIS_URL": self.redis.url()}
            self.league = Topology(self.folder, env, server=partial(ClockedServer, clock))
            for engine in self.league.engines:
                for name, value in env.items():
                    value = value.replace(f":{socket_port}/", f":{self.feed.port}/")
                    engine.env[name] = value.replace(f":{self.postgres.port}/", f":{self.store.port}/")
            stack.enter_context(self.league)
            self.execute(_FULL_DISK)
            self._prober = self.league.apis[0].join("Prober")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    # Breaking and mending

    def cross_stops(self, venues=VENUES):
        self.exchange.spike({key: sign for key, sign in self.spikes.items() if key.split(":")[0] in venues})

    def kill(self, server):
        server.kill()
        self._killed.append(server)

    def mend(self):
        """Starts what was killed, and waits until the league trades in every market and is owed no bars."""
        while self._killed:
            self._killed.pop().start(until="alive")
        wait_for(lambda: leads(self.league.jobs[0], "jobs"), "the jobs to be taken up", PATIENCE_S)
        self.wait_for_a_trade()
        has_caught_up = self.skip_until(self._has_caught_up, _LONGEST_CATCH_UP_MS)
        assert has_caught_up, f"the league never caught up: {self.league.apis[0].http.get('/readyz').text}"
        self.exchange.end_gaps()

    def leader(self):
        def alone():
            leaders = [engine for engine in self.league.engines if leads(engine, "engine")]
            return len(leaders) == 1 and leaders[0]

        return wait_for(alone, "one engine to lead", PATIENCE_S)

    def execute(self, statement):
        with psycopg.connect(self.database_url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def wait_for_a_trade(self):
        """Returns the seconds until an order was acknowledged, in a market where its agent waits for no bars."""
        began_s, apis = time.monotonic(), itertools.cycle(self.league.apis)

        def places_an_order():
            order = {"symbol": next(self._probed), "venue": "bybit", "side": "buy", "type": "limit", "price": "45"}
            order |= {"stop": "44", "notional": 20, "expires_in": 10}
            with suppress(httpx.TransportError):
                http, headers = next(apis).http, self._prober.headers
                reply = http.post("/api/orders", json=order, headers=headers)
                return reply.is_success and (http, reply.json()["order"]["id"])

        http, order_id = wait_for(places_an_order, "the league to trade again", PATIENCE_S)
        taken_s = time.monotonic() - began_s
        with suppress(httpx.TransportError):
            http.delete(f"/api/orders/{order_id}", headers=self._prober.headers)
        return taken_s

    def _has_caught_up(self):
        return self.exchange.has_caught_up(self.league.apis[0].http.get("/readyz").json())

    # Skipping idle time

    def skip(self, span_ms):
        self.skip_until(lambda: False, span_ms)

    def skip_until(self, condition, longest_ms):
        """Lets time pass quickly, with the books alive. Returns whether the condition came true."""
        until_ms = self.clock.now_ms() + longest_ms
        while not (is_true := condition()) and self.clock.now_ms() < until_ms:
            with self._skipping:
                self._wait_until_idle()
                self.clock.skip(_SKIP_MS)
                self.exchange.send_books()
        return is_true

    def _wait_until_idle(self):
        """A skip would make a request that is on its way seem to take seconds, and so bunch up at the meter."""
        requests = None
        while requests != (requests := self.exchange.heavy_requests()):
            time.sleep(_SKIP_PAUSE_S)
            for engine in self.league.engines:
                # Its answer comes after the frames that it was sent, and after the reads that it has queued.
                with suppress(httpx.TransportError):
                    engine.http.get("/readyz", timeout=1)
