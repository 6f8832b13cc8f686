"""Practice runs. Each has a small store of its own, kept here as an image and the changes made since."""

from sqlmodel import Field, SQLModel

from app.store.tables import Int64


class RunRow(SQLModel, table=True):
    __tablename__ = "practice_runs"
    id: str = Field(primary_key=True)
    agent_id: int = Field(index=True, sa_type=Int64)
    # The secret part of its address. It only lets its holder read the run, as this table does.
    token: str = Field(unique=True, repr=False)
    key_hash: str = Field(unique=True)
    label: str | None = None
    # Its episode, rulebook and prices, which never change.
    setup: str
    # The real time of the first bar that it plays.
    history_ms: int = Field(sa_type=Int64)
    # By the league's clock.
    started_ms: int = Field(sa_type=Int64)
    changed_ms: int = Field(sa_type=Int64)
    # Its latest step. A process may add one only to the version that it has seen.
    version: int = Field(sa_type=Int64)
    # By the run's own clock.
    now_ms: int = Field(sa_type=Int64)
    has_ended: bool
    result: str | None = None


class RunStepRow(SQLModel, table=True):
    """`body` is compressed. It is an image of the run's whole store, or the statements of one change."""

    __tablename__ = "practice_steps"
    run_id: str = Field(primary_key=True)
    version: int = Field(primary_key=True, sa_type=Int64)
    is_image: bool
    body: bytes
