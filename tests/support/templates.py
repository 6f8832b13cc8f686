"""Databases that are migrated once a process, and copied for each test."""

import tempfile
from functools import cache
from pathlib import Path

from app.settings import Settings
from app.store.opening import open_store


def copy_sqlite_template(path):
    """A file that is already there is left alone."""
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.write_bytes(_sqlite_template())


def copy_postgres_template(server):
    """The address of a new database that has its tables."""
    return server.create_database(template=_postgres_template(server))


@cache
def _sqlite_template():
    with tempfile.TemporaryDirectory() as folder:
        open_store(Settings(database_url=None), Path(folder)).close()
        return Path(folder, "league.db").read_bytes()


@cache
def _postgres_template(server):
    url = server.create_database()
    open_store(Settings(database_url=url), server.folder).close()
    return url.rpartition("/")[2]
