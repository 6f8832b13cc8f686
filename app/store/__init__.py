"""The ledger and the tables read from it, on SQLite or PostgreSQL."""
