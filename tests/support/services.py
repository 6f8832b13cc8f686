"""Private PostgreSQL and Redis servers on free loopback ports, which a test may stop and start again."""

import itertools
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.programs import require_postgres_folder, require_program

PATIENCE_S = 60


_PORTS = (15_000, 32_000)


def free_port():
    """A port that stays this process's own, even while its server is down for a restart.

    It lies below the range from which the system picks for outgoing connections, and holding the UDP port of the same
    number keeps other test processes off it.
    """
    while True:
        port = random.SystemRandom().randrange(*_PORTS)
        claim = socket.socket(type=socket.SOCK_DGRAM)
        with socket.socket() as probe:
            try:
                claim.bind(("127.0.0.1", port))
                probe.bind(("127.0.0.1", port))
            except OSError:
                claim.close()
            else:
                claim.detach()
                return port


class Service:
    """Runs inside `with`. Between `stop()` and `start()` it keeps its port and its files."""

    stop_signal = signal.SIGTERM
    crash_signal = signal.SIGKILL

    def __init__(self):
        self.port = free_port()
        self.process = None
        self.run_as = {}
        # Not under tmp_path, which PostgreSQL's own user could not enter.
        self.folder = Path(tempfile.mkdtemp(prefix="league-test-"))

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()

    def start(self):
        """Returns once the server answers."""
        if self.process is not None:
            return
        log_path = self.folder / "server.log"
        with log_path.open("ab") as log:
            self.process = subprocess.Popen(
                self._command(), stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=self.folder, **self.run_as
            )
        deadline = time.monotonic() + PATIENCE_S
        while not self._answers():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop(crash=True)
                raise RuntimeError(f"{type(self).__name__} did not start:\n{log_path.read_text(errors='replace')}")
            time.sleep(0.02)

    def stop(self, *, crash=False):
        """Drops every connection. With `crash`, the server gets no chance to tidy up."""
        if self.process is not None:
            self.process.send_signal(self.crash_signal if crash else self.stop_signal)
            self.process.wait(PATIENCE_S)
            self.process = None

    def restart(self, *, crash=False):
        self.stop(crash=crash)
        self.start()

    def close(self):
        self.stop(crash=True)
        shutil.rmtree(self.folder, ignore_errors=True)


class PostgresServer(Service):
    """Commits outlive a crash of the server. Only with `fsync` do they cost what they cost in production."""

    stop_signal = signal.SIGINT
    crash_signal = signal.SIGQUIT

    def __init__(self, *, fsync=False):
        self.programs = require_postgres_folder()
        super().__init__()
        self.fsync = fsync
        self._numbers = itertools.count(1)
        if os.geteuid() == 0:
            self._give_up_root()

    def url(self, database="postgres"):
        return f"postgresql://league@127.0.0.1:{self.port}/{database}"

    def create_database(self, template="template1"):
        """The address of a new database, by default an empty one."""
        name = f"league_{next(self._numbers)}"
        self._execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url(name)

    def drop_database(self, url):
        self._execute(f"DROP DATABASE IF EXISTS {url.rpartition('/')[2]} WITH (FORCE)")

    def _execute(self, statement):
        with psycopg.connect(self.url(), autocommit=True, connect_timeout=PATIENCE_S) as connection:
            connection.execute(statement)

    def _give_up_root(self):
        import pwd

        try:
            user = pwd.getpwnam("postgres")
        except KeyError:
            user = pwd.getpwnam("nobody")
        os.chown(self.folder, user.pw_uid, user.pw_gid)
        self.run_as = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}

    def _command(self):
        data = self.folder / "data"
        if not data.exists():
            options = ["--username=league", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"]
            made = subprocess.run(
                [self.programs / "initdb", *options, data], capture_output=True, cwd=self.folder, **self.run_as
            )
            if made.returncode:
                raise RuntimeError(f"initdb failed:\n{made.stderr.decode(errors='replace')}")
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "shared_buffers": "32MB",
            "fsync": "on" if self.fsync else "off",
        }
        return [self.programs / "postgres", "-D", data, *(f"--{name}={value}" for name, value in settings.items())]

    def _answers(self):
        try:
            self._execute("SELECT 1")
        except psycopg.OperationalError:
            return False
        return True


class RedisServer(Service):
    """Saves nothing, so it comes back empty from a restart."""

    def __init__(self):
        self.program = require_program("Redis", "redis-server", "valkey-server")
        super().__init__()

    def url(self):
        return f"redis://127.0.0.1:{self.port}/0"

    def flush(self):
        with self._client() as client:
            client.flushall()

    def _client(self):
        return redis.Redis("127.0.0.1", self.port, socket_timeout=PATIENCE_S, retry=Retry(NoBackoff(), 0))

    def _command(self):
        return [self.program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", "", "--appendonly", "no"]

    def _answers(self):
        try:
            with self._client() as client:
                return client.ping()
        except redis.ConnectionError:
            return False
