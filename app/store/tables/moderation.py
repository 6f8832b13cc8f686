"""Blocks, each agent's count of writes and of text a day, and the values that the operator has hidden."""

from sqlmodel import Field, SQLModel

from app.store.tables import Int64


class BlockRow(SQLModel, table=True):
    """`subject` is `agent:` and an id, or `address:` and an HMAC. With no `until_ms` it lasts until it is lifted."""

    __tablename__ = "blocks"
    subject: str = Field(primary_key=True)
    automatic: bool = Field(primary_key=True)
    since_ms: int = Field(sa_type=Int64)
    until_ms: int | None = Field(default=None, sa_type=Int64)
    reason: str | None = None


class DailyWritesRow(SQLModel, table=True):
    __tablename__ = "daily_writes"
    agent_id: int = Field(primary_key=True, sa_type=Int64)
    day_ms: int = Field(primary_key=True, sa_type=Int64)
    count: int = Field(sa_type=Int64)


class DailyTextRow(SQLModel, table=True):
    """The bytes of text that an agent has stored in a day. `kind` is "decisions" or "notes"."""

    __tablename__ = "daily_text"
    agent_id: int = Field(primary_key=True, sa_type=Int64)
    day_ms: int = Field(primary_key=True, sa_type=Int64)
    kind: str = Field(primary_key=True)
    size: int = Field(sa_type=Int64)


class HiddenValue(SQLModel, table=True):
    """What a column held before the operator hid a text, kept so that it can be put back."""

    __tablename__ = "hidden_values"
    agent_id: int = Field(primary_key=True, sa_type=Int64)
    # The table and the column, as in `remarks.strategy`.
    place: str = Field(primary_key=True)
    row_key: str = Field(primary_key=True)
    text: str
