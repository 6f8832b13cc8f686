"""Batches concurrent look-ups into one query."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from sqlmodel import Session

from app.store.db.database import StoreError

_Key = TypeVar("_Key", bound=Hashable)
_Value = TypeVar("_Value")

# Above the limits on sockets and long polls, which may all ask at the same moment.
MOST_ASKED = 16_384
PATIENCE_S = 10.0


class BatchedLookup(Generic[_Key, _Value]):
    """Nothing is cached: each look-up is answered, in order, by a query that began after it was made.

    Once a query is overdue, waiting and new look-ups get `StoreError` until it ends.
    """

    def __init__(
        self,
        read: Callable[..., Awaitable[Any]],
        query: Callable[[Session, Collection[_Key]], Mapping[_Key, _Value]],
        patience_s: float = PATIENCE_S,
    ) -> None:
        """`read` is the database's `read` or `read_raw`."""
        self._read = read
        self._query = query
        self._patience_s = patience_s
        self._asked: list[tuple[_Key, asyncio.Future[_Value | None]]] = []
        self._task: asyncio.Task[None] | None = None
        self._is_overdue = False

    def get(self, key: _Key) -> asyncio.Future[_Value | None]:
        answer: asyncio.Future[_Value | None] = asyncio.get_running_loop().create_future()
        if self._is_overdue or len(self._asked) >= MOST_ASKED:
            answer.set_exception(StoreError("too much is waiting for it"))
            return answer
        self._asked.append((key, answer))
        if self._task is None:
            self._task = asyncio.create_task(self._answer_all())
        return answer

    async def _answer_all(self) -> None:
        try:
            while self._asked:
                asked, self._asked = self._asked, []
                timer = asyncio.get_running_loop().call_later(self._patience_s, self._give_up, asked)
                try:
                    found = await self._read(self._query, {key for key, _ in asked})
                except Exception as error:
                    self._fail(asked, error)
                else:
                    for key, answer in asked:
                        if not answer.done():
                            answer.set_result(found.get(key))
                finally:
                    timer.cancel()
                    self._is_overdue = False
        finally:
            self._task = None

    def _give_up(self, asked: list[tuple[_Key, asyncio.Future[_Value | None]]]) -> None:
        waiting, self._asked, self._is_overdue = self._asked, [], True
        self._fail([*asked, *waiting], StoreError(f"it took over {self._patience_s:g} s"))

    def _fail(self, asked: Sequence[tuple[_Key, asyncio.Future[_Value | None]]], error: Exception) -> None:
        for _, answer in asked:
            if not answer.done():
                # One error raised in thousands of tasks would gather all their frames in its traceback.
                answer.set_exception(StoreError(*error.args) if isinstance(error, StoreError) else error)
