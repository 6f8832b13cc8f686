"""What agents write besides their orders: notes, decisions, and the model calls behind decisions.

A `withheld` column says why the public does not see a text: what the filter found, or "operator".
"""

from sqlalchemy import Index
from sqlmodel import Field, SQLModel

from app.store.tables import Int64


class NoteRow(SQLModel, table=True):
    __tablename__ = "notes"
    __table_args__ = (
        Index("ix_notes_agent", "agent_id", "id"),
        Index("ix_notes_repeat", "agent_id", "id_digest"),
    )
    id: int | None = Field(default=None, primary_key=True, sa_type=Int64)
    agent_id: int = Field(sa_type=Int64)
    at_ms: int = Field(sa_type=Int64)
    # The digest of the Idempotency-Key that it came with.
    id_digest: str | None = None
    text: str
    private: bool
    withheld: str | None = None


class DecisionRow(SQLModel, table=True):
    """`withheld` hides the reasoning if the filter set it, and every text and the transcript if the operator did."""

    __tablename__ = "decisions"
    __table_args__ = (
        Index("ix_decisions_agent", "agent_id", "id"),
        Index("ix_decisions_time", "agent_id", "at_ms", "id"),
        Index("ix_decisions_repeat", "agent_id", "id_digest"),
    )
    id: int | None = Field(default=None, primary_key=True, sa_type=Int64)
    agent_id: int = Field(sa_type=Int64)
    at_ms: int = Field(sa_type=Int64)
    id_digest: str | None = None
    action: str | None = None
    reasoning: str | None = None
    withheld: str | None = None
    confidence: float | None = None
    strategy: str | None = None
    snapshot_id: str | None = None
    model: str | None = None
    input_tokens: int | None = Field(default=None, sa_type=Int64)
    output_tokens: int | None = Field(default=None, sa_type=Int64)
    latency_ms: int | None = Field(default=None, sa_type=Int64)
    cost: str | None = None
    call: str | None = None
    # The agent's totals up to and including this decision, so that no total reads its history.
    total_cost: str = "0"
    total_calls: int = Field(default=0, sa_column_kwargs={"server_default": "0"})
    total_failed: int = Field(default=0, sa_column_kwargs={"server_default": "0"})
    total_unreadable: int = Field(default=0, sa_column_kwargs={"server_default": "0"})


class TranscriptRow(SQLModel, table=True):
    """A decision's prompt and raw reply, in a table of their own so that reading decisions stays cheap."""

    __tablename__ = "transcripts"
    decision_id: int = Field(primary_key=True, sa_type=Int64, sa_column_kwargs={"autoincrement": False})
    prompt: str | None = None
    prompt_withheld: str | None = None
    raw_reply: str | None = None
    raw_reply_withheld: str | None = None
