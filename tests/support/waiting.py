"""Waiting for a condition, in real time or in that of an in-process league."""

import time

_world = None


def pass_time_in(world):
    """`wait_for` goes by the clock of whatever the test last talked to. None is the real one."""
    global _world
    _world = world


def wait_for(condition, what="the condition", timeout_s=40, longest_pause_s=0.2):
    """Returns the condition's first true value."""
    began_s, virtual_s = time.monotonic(), 0
    while not (value := condition()):
        waited_s = time.monotonic() - began_s if _world is None else virtual_s
        assert waited_s < timeout_s, f"waited {timeout_s} s for {what}"
        # Most conditions are requests, so asking less often leaves the processor to what is waited for.
        if _world is None:
            time.sleep(min(0.02 + waited_s / 5, longest_pause_s))
        else:
            pause_s = min(0.1 + waited_s / 5, 5 * longest_pause_s)
            _world.sleep(pause_s)
            virtual_s += pause_s
    return value
