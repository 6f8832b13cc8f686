"""How much room a store takes."""

from sqlalchemy import text
from sqlmodel import Session

_SIZE = {
    "sqlite": "SELECT page_count * page_size FROM pragma_page_count(), pragma_page_size()",
    "postgresql": "SELECT pg_database_size(current_database())",
}


def store_bytes(session: Session) -> int:
    """Tables and indexes, without the database's write-ahead log."""
    connection = session.connection()
    return int(connection.scalar(text(_SIZE[connection.dialect.name])))
