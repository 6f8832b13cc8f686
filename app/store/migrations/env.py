"""Alembic's entry point. The caller supplies a connection that is already in a transaction."""

from alembic import context

from app.store.tables import all_tables

context.configure(connection=context.config.attributes["connection"], target_metadata=all_tables())
context.run_migrations()
