"""A server whose clock a test moves, with that of the test's own process, and so of its exchange and its agents.

Cycles can then be minutes long, and none ends because the machine is busy.
"""

import mmap
import struct
import time

from app.engine.times import from_rfc3339
from tests.support.server import _PROCESSES, Server, _run_league

_real_time_ns = time.time_ns
_OFFSET = struct.Struct("q")


def _shared_clock(path):
    with path.open("r+b") as file:
        shared = mmap.mmap(file.fileno(), _OFFSET.size)
    return shared, lambda: _real_time_ns() + _OFFSET.unpack(shared)[0]


def _run_on_the_shared_clock(path, *arguments):
    time.time_ns = _shared_clock(path)[1]
    _run_league(*arguments)


class SharedClock:
    def __init__(self, folder, monkeypatch, at):
        self.path = folder / "clock"
        self.path.write_bytes(bytes(_OFFSET.size))
        self._shared, time_ns = _shared_clock(self.path)
        self.move_to(at)
        monkeypatch.setattr(time, "time_ns", time_ns)

    def move_to(self, at):
        """It runs on from there."""
        self._shared[:] = _OFFSET.pack(from_rfc3339(at) * 1_000_000 - _real_time_ns())


class MachineClock:
    """The clock of a server's machine alone: the test and its exchange keep the true time."""

    def __init__(self, folder, name="machine-clock"):
        self.path = folder / name
        self.path.write_bytes(bytes(_OFFSET.size))
        self._shared = _shared_clock(self.path)[0]

    def set_error(self, ahead_ms):
        self._shared[:] = _OFFSET.pack(ahead_ms * 1_000_000)

    def move_to(self, at_ms):
        self.set_error(at_ms - _real_time_ns() // 1_000_000)


class TravellingServer(Server):
    def __init__(self, clock, *arguments, **options):
        super().__init__(*arguments, **options)
        self._clock = clock

    def launch(self):
        arguments = self._clock.path, self.arguments, self.env, self.log_path
        self.process = _PROCESSES.Process(target=_run_on_the_shared_clock, args=arguments, daemon=True)
        self.process.start()
