"""The order of requests at a venue's rate limit, and how much of it each kind may use.

A "reader" is an API caller who asks for candles. "Owed bars" are those that an outage made the league miss.
"""

from msgspec import Struct
from msgspec.structs import replace


class Priority(Struct, frozen=True):
    """The lowest rank goes first. `ceiling` and `cap` are shares of the limit, over its window.

    A request is sent only if total usage stays within its `ceiling`, and its own rank's usage within its `cap`.
    Each reader has a cap of its own.
    """

    rank: int
    ceiling: float
    cap: float = 1.0
    reader: str | None = None


# For a limit with one user, such as that on a socket's messages.
SOLE_USER = Priority(0, ceiling=1.0)
# Instrument lists and the time service. They are small, and a feed cannot start without them.
LISTING = Priority(1, ceiling=1.0, cap=0.25)
OWED_BARS = Priority(2, ceiling=0.98)

# This much stays free for owed bars, whatever the ranks below them want.
_BELOW_OWED_BARS = 0.88
# The league's routine work leaves this much for readers, who get it even while that work waits.
READERS_RESERVE = 0.13
_ROUTINE = _BELOW_OWED_BARS - READERS_RESERVE

# Quotes that are polled, not streamed. A failed poll is not retried: the next one follows soon.
POLL = Priority(3, _ROUTINE)
FUNDING = Priority(3, _ROUTINE)
# The hourly bar that has just closed, which every signal in a snapshot needs.
SNAPSHOT_HOUR = Priority(4, _ROUTINE)
# Asking again for a rate that is late, or after a failure.
FUNDING_RETRY = Priority(5, _ROUTINE, cap=0.4)
SNAPSHOT = Priority(6, _ROUTINE, cap=0.27)
READER = Priority(7, _BELOW_OWED_BARS, cap=0.3, reader="")
# A reader that has asked for more than its cap gets this lower ceiling for one window.
GREEDY_CEILING = 0.6
# Filling in the price history.
HISTORY = Priority(8, ceiling=0.5, cap=0.11)
# The same while other work may need the whole limit. This much does not count against any other ceiling.
HISTORY_TRICKLE = replace(HISTORY, cap=1 - OWED_BARS.ceiling)


def reader_priority(reader: str) -> Priority:
    return replace(READER, reader=reader)
