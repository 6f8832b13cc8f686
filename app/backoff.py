"""The pauses between attempts at something that keeps failing."""

import asyncio
from typing import Any

from tenacity import AsyncRetrying, RetryCallState, Retrying, wait_exponential


class Backoff(wait_exponential):
    """The pause doubles with each failure in a row, from `first_s` up to `longest_s`."""

    def __init__(self, first_s: float, longest_s: float) -> None:
        super().__init__(multiplier=first_s, max=longest_s)

    def attempts(self, **policy: Any) -> AsyncRetrying:
        """Retries one call. `policy` has tenacity's arguments, and its `retry` must let a cancellation through."""
        return AsyncRetrying(sleep=asyncio.sleep, wait=self, reraise=True, **policy)

    def pause_s(self, failures: int) -> float:
        """The pause after this many failures in a row, counting from 1, for a count that is shared or stored."""
        state = RetryCallState(Retrying(), None, (), {})
        state.attempt_number = failures
        return self(state)

    def next_pause_s(self, last_s: float) -> float:
        """The pause that follows this one, for a caller that keeps no count. Pass zero after a success."""
        return Backoff(last_s, self.max).pause_s(2) if last_s else self.pause_s(1)
