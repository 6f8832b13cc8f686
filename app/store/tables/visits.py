"""Daily totals of visits to the public site."""

from sqlmodel import Field, SQLModel

from app.store.tables import Int64


class VisitRow(SQLModel, table=True):
    """Each aspect is totalled apart from the others, so no row can single out a visitor."""

    __tablename__ = "visits"
    day_ms: int = Field(primary_key=True, sa_type=Int64)
    aspect: str = Field(primary_key=True)
    value: str = Field(primary_key=True)
    views: int = Field(sa_type=Int64)
