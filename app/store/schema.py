"""Bringing a store's tables up to this release."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

from app.settings import SetupError
from app.store.database import Database
from app.store.locks import AdvisoryLock, hold_until_commit


def alembic_config(connection: Connection | None = None) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent / "migrations").replace("%", "%%"))
    return config


def migrate(database: Database) -> None:
    """Safe to run from several processes at once. A store from a newer release is refused, untouched."""
    scripts = ScriptDirectory.from_config(alembic_config())
    with database.reading() as session:
        current = MigrationContext.configure(session.connection()).get_current_revision()
    if current == scripts.get_current_head():
        return
    if current is not None and current not in {script.revision for script in scripts.walk_revisions()}:
        raise SetupError(
            f"This store was written by a newer release (its schema is {current}, and this release knows up to "
            f"{scripts.get_current_head()}). Upgrade the server, or restore a backup from before the upgrade."
        )
    with database.writing() as session:
        connection = session.connection()
        if not database.is_sqlite:
            hold_until_commit(session, AdvisoryLock.MIGRATION)
        command.upgrade(alembic_config(connection), "head")
