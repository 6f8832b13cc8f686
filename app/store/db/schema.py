"""Migrates a store's tables to this release's schema."""

from functools import cache
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

from app.settings import SetupError
from app.store.db.database import Database
from app.store.db.locks import AdvisoryLock, hold_until_commit


def alembic_config(connection: Connection | None = None) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parents[1] / "migrations").replace("%", "%%"))
    return config


def schema_of(connection: Connection) -> str | None:
    """The store's schema version, or None if it has no tables yet."""
    return MigrationContext.configure(connection).get_current_revision()


@cache
def known_schemas() -> list[str]:
    """Every schema version that this release knows, newest first."""
    return [script.revision for script in ScriptDirectory.from_config(alembic_config()).walk_revisions()]


def migrate(database: Database) -> None:
    """Safe to run from several processes at once. A store from a newer release is refused, untouched."""
    known = known_schemas()
    with database.reading() as session:
        current = schema_of(session.connection())
    if current == known[0]:
        return
    if current is not None and current not in known:
        raise SetupError(
            f"This store was written by a newer release (its schema is {current}, and this release knows up to "
            f"{known[0]}). Upgrade the server, or restore a backup from before the upgrade."
        )
    with database.writing() as session:
        connection = session.connection()
        if not database.is_sqlite:
            hold_until_commit(session, AdvisoryLock.MIGRATION)
        command.upgrade(alembic_config(connection), "head")
