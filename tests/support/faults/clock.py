"""The time of a fault run, shared through a file by the exchange and every server. The machine's clock is untouched."""

import mmap
import sys
import time

from tests.support.server import _PROCESSES, Server, _run_league

_real_time_ns, _real_monotonic_ns = time.time_ns, time.monotonic_ns
# Nanoseconds that were skipped, and by which the servers' wall clock is wrong.
_SKIPPED, _STEPPED = range(2)


class RunClock:
    def __init__(self, path):
        self.path = path
        if not path.exists():
            path.write_bytes(bytes(16))
        with path.open("r+b") as file:
            self._offsets_ns = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")

    def now_ms(self):
        """The true time."""
        return (_real_time_ns() + self._offsets_ns[_SKIPPED]) // 1_000_000

    def skip(self, ms):
        """That much time passes at once, for everyone and on every clock."""
        self._offsets_ns[_SKIPPED] += ms * 1_000_000

    def set_wrong_by(self, ms):
        """Steps the servers' wall clock, as a bad time service would. Their monotonic clock runs on."""
        self._offsets_ns[_STEPPED] = ms * 1_000_000

    def govern_this_process(self):
        offsets_ns = self._offsets_ns
        time.time_ns = lambda: _real_time_ns() + offsets_ns[_SKIPPED] + offsets_ns[_STEPPED]
        time.monotonic_ns = lambda: _real_monotonic_ns() + offsets_ns[_SKIPPED]
        time.time = lambda: time.time_ns() / 1e9
        time.monotonic = lambda: time.monotonic_ns() / 1e9
        # uvloop's timers read the machine's clock in C. Without it the server runs on asyncio's own loop.
        sys.modules["uvloop"] = None


def _run_on_the_clock(path, *arguments):
    RunClock(path).govern_this_process()
    _run_league(*arguments)


class ClockedServer(Server):
    def __init__(self, clock, *arguments):
        super().__init__(*arguments)
        self._clock = clock
        # A skip would time out an idle connection just as it is used again.
        self.http.headers["Connection"] = "close"

    def launch(self):
        arguments = self._clock.path, self.arguments, self.env, self.log_path
        self.process = _PROCESSES.Process(target=_run_on_the_clock, args=arguments, daemon=True)
        self.process.start()
