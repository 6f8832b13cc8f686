"""Connections, threads, locks and schema versions, the same on SQLite and PostgreSQL."""
