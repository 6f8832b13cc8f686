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


class MidnightPriceRow(SQLModel, table=True):
    __tablename__ = "midnight_prices"
    market: str = Field(primary_key=True)
    at_ms: int = Field(primary_key=True, sa_type=Int64)
    price: str
    split_ms: int = Field(sa_type=Int64)
    # The first run that used it. Every later one does too.
    night_id: int | None = Field(default=None, sa_type=Int64)


class CandidateRow(SQLModel, table=True):
    """The cut-off of an agent's first scoring as a Candidate."""

    __tablename__ = "candidates"
    agent_id: int = Field(primary_key=True, sa_type=Int64, sa_column_kwargs={"autoincrement": False})
    since_ms: int = Field(sa_type=Int64)
