"""The demo, on a fixed date, because its simulated prices and so its trades follow from the day it began."""

import shutil

from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS
from tests.support.time_travel import MachineClock, TravellingServer
from tests.support.waiting import wait_for

NOW_MS = 20_000 * DAY_MS + 10 * HOUR_MS + 123_456


class DemoServer(TravellingServer):
    """`league demo` in a process of its own, whose clock begins at `at_ms`."""

    def __init__(self, folder, *arguments, at_ms=NOW_MS):
        clock = MachineClock(folder)
        clock.move_to(at_ms)
        super().__init__(clock, folder, {}, *arguments, command="demo")

    def launch(self):
        starts = self.log.count("Serving the")
        super().launch()
        wait_for(lambda: self.log.count("Serving the") > starts or not self.is_alive(), "the past", timeout_s=150)


def copied_demo(first, folder):
    """A server on a copy of the month that `first` played, ten minutes later."""
    shutil.copytree(first.data_dir, folder / "data")
    return DemoServer(folder, at_ms=NOW_MS + 10 * MINUTE_MS)
