"""Persistence on SQLite or PostgreSQL: tables, migrations, queries, the ledger's commits, and backups."""
