"""Tests that must stay within one of the league's cycles."""

import re

from app.engine.times import HOUR_MS, MINUTE_MS
from tests.support.server import ROOT


def rulebook_with_cycle(folder, cycle_ms):
    """The path of a copy of the open rulebook with another cycle."""
    text = (ROOT / "app/rulebooks/open.toml").read_text()
    (folder / "rulebook.toml").write_text(re.sub(r"(?m)^cycle_ms = .*", f"cycle_ms = {cycle_ms}", text))
    return str(folder / "rulebook.toml")


def start_of_a_cycle(exchange):
    """Moves the clock to just after 39 minutes past an hour, so that no cycle ends during the tests."""
    exchange.shift_clock(-(exchange.now_ms() - 39 * MINUTE_MS - 2000) % HOUR_MS)
    return exchange.now_ms() // MINUTE_MS * MINUTE_MS
