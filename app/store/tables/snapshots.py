"""Snapshots, one a cycle. Bodies are JSON, compressed with zlib."""

from sqlmodel import Field, SQLModel

from app.store.tables import Int64


class SnapshotRow(SQLModel, table=True):
    """The snapshot without its details."""

    __tablename__ = "snapshots"
    cycle_ms: int = Field(primary_key=True, sa_type=Int64, sa_column_kwargs={"autoincrement": False})
    id: str = Field(index=True)
    body: bytes


class SnapshotBarsRow(SQLModel, table=True):
    """The bars of one market that the snapshot was made from.

    With a `base_ms`, `body` holds only how they differ from the market's bars of that cycle, which are whole.
    """

    __tablename__ = "snapshot_bars"
    cycle_ms: int = Field(primary_key=True, sa_type=Int64)
    market: str = Field(primary_key=True)
    body: bytes
    base_ms: int | None = Field(default=None, sa_type=Int64)
