"""The pauses between attempts at something that keeps failing."""

import asyncio
from typing import Any

from tenacity import AsyncRetrying, RetryCallState, Retrying, wait_exponential


class Backoff(wait_exponential):
    """The pause doubles with each failure in a row, from `first_s` up to `longest_s`."""

    def __init__(self, first_s: float, longest_s: float) -> None:
        super().__init__(multiplier=first_s, max=longest_s)

    def attempts(self, **policy: Any) -> AsyncRetrying:
        """For one call that is tried again. `policy` is tenacity's, and its `retry` must let a cancellation through."""
        return AsyncRetrying(sleep=asyncio.sleep, wait=self, reraise=True, **policy)

    def pause_s(self, failures: int) -> float:
        """For a count of failures that outlives a call, because it is shared or stored. The first failure is 1."""
        state = RetryCallState(Retrying(), None, (), {})
        state.attempt_number = failures
        return self(state)

    def next_pause_s(self, last_s: float) -> float:
        """For a pause that is kept instead of a count. Zero is no failure yet."""
        return Backoff(last_s, self.max).pause_s(2) if last_s else self.pause_s(1)
