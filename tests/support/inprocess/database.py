"""A league's database that works on the event loop, and fails when a test says so."""

from collections import deque

from sqlalchemy import event

from app.store.db.database import Database, StoreError
from tests.support.inprocess.loop import LoopExecutor


class _Statements(dict):
    """SQLAlchemy files compiled statements under an engine's own dialect, so each league would compile them anew."""

    def get(self, key):
        return super().get((key[0].name, *key[1:]))

    def __setitem__(self, key, compiled):
        super().__setitem__((key[0].name, *key[1:]), compiled)


_STATEMENTS = _Statements()


class LoopDatabase(Database):
    def __init__(self, url, is_disk_full=lambda: False):
        super().__init__(url, LoopExecutor)
        self._is_cut_off, self._is_disk_full = False, is_disk_full
        self._faults = deque()
        for engine in (self._for_reading, self._for_writing):
            engine.update_execution_options(compiled_cache=_STATEMENTS)
        event.listen(self.engine, "commit", self._refuse_if_broken)
        if self.is_sqlite:
            event.listen(self.engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous = OFF"))

    def fail_commits(self, times=1, *, stored=False):
        """The engine's next commits, and its reloads, fail. With `stored` they happen, and only the reply is lost."""
        self._faults.extend([stored] * times)

    def cut_off(self):
        """Nothing more is ever stored, as after a crash."""
        self._is_cut_off = True

    async def commit(self, change, *args, **kwargs):
        if not self._faults:
            return await super().commit(change, *args, **kwargs)
        if self._faults.popleft():
            await super().commit(change, *args, **kwargs)
        raise StoreError("the test made this commit fail")

    async def write_once(self, change, *args, **kwargs):
        # On PostgreSQL it has no commit that could be refused.
        if self._is_cut_off or self._is_disk_full():
            raise self._failure()
        return await super().write_once(change, *args, **kwargs)

    def _failure(self):
        return StoreError("the server has been killed" if self._is_cut_off else "No space left on device")

    def _refuse_if_broken(self, connection):
        options = connection.get_execution_options()
        is_writing = options == self._for_writing.get_execution_options()
        if (self._is_cut_off or (is_writing and self._is_disk_full())) and options.get(
            "isolation_level"
        ) != "AUTOCOMMIT":
            connection.connection.rollback()
            raise self._failure()
