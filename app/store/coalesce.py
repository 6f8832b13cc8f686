"""Group commit's twin for reads: look-ups that arrive together share one query."""

import asyncio
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Generic, TypeVar

from sqlmodel import Session

from app.store.database import Database

_Key = TypeVar("_Key", bound=Hashable)
_Value = TypeVar("_Value")


class Lookup(Generic[_Key, _Value]):
    """Nothing is cached: each answer comes from a query that began after the question. Answers keep their order."""

    def __init__(self, database: Database, query: Callable[[Session, Collection[_Key]], Mapping[_Key, _Value]]) -> None:
        self._database = database
        self._query = query
        self._asked: list[tuple[_Key, asyncio.Future[_Value | None]]] = []
        self._task: asyncio.Task[None] | None = None

    def get(self, key: _Key) -> asyncio.Future[_Value | None]:
        answer: asyncio.Future[_Value | None] = asyncio.get_running_loop().create_future()
        self._asked.append((key, answer))
        if self._task is None:
            self._task = asyncio.create_task(self._answer_all())
        return answer

    async def _answer_all(self) -> None:
        try:
            while self._asked:
                asked, self._asked = self._asked, []
                try:
                    found = await self._database.read(self._query, {key for key, _ in asked})
                except Exception as error:
                    for _, answer in asked:
                        if not answer.done():
                            answer.set_exception(error)
                else:
                    for key, answer in asked:
                        if not answer.done():
                            answer.set_result(found.get(key))
        finally:
            self._task = None
