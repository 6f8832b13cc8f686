"""Equity marks and nightly scores. None of this is in the ledger."""

from sqlmodel import Field, SQLModel

from app.store.tables import Int64


class MarkTimeRow(SQLModel, table=True):
    """A time at which every agent was marked, with the prices that buy and hold needs."""

    __tablename__ = "mark_times"
    at_ms: int = Field(primary_key=True, sa_type=Int64, sa_column_kwargs={"autoincrement": False})
    btc: str | None = None
    eth: str | None = None


class MarkRow(SQLModel, table=True):
    """An agent's equity from this mark until its next row, so that an idle agent costs nothing."""

    __tablename__ = "marks"
    agent_id: int = Field(primary_key=True, sa_type=Int64)
    at_ms: int = Field(primary_key=True, sa_type=Int64)
    equity: str


class NightRow(SQLModel, table=True):
    """One run of the scoring. Its rows count only once `state` has gone from "running" to "published"."""

    __tablename__ = "nights"
    id: int | None = Field(default=None, primary_key=True, sa_type=Int64)
    state: str
    cutoff_ms: int = Field(sa_type=Int64)
    # False for a run that the operator asked for.
    scheduled: bool
    rulebook: str
    btc: str | None = None
    eth: str | None = None


class ScoreRow(SQLModel, table=True):
    """An agent's result, which holds from this run until its next row."""

    __tablename__ = "scores"
    agent_id: int = Field(primary_key=True, sa_type=Int64)
    night_id: int = Field(primary_key=True, sa_type=Int64)
    body: str


class StandingRow(SQLModel, table=True):
    """What pages show of each agent, kept for the latest run only."""

    __tablename__ = "standings"
    night_id: int = Field(primary_key=True, sa_type=Int64)
    agent_id: int = Field(primary_key=True, sa_type=Int64)
    # The order among all ranked agents, delisted ones included, so that delisting can move ranks at once.
    place: int | None = None
    body: str
