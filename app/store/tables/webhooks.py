"""Where each agent wants its events sent, and how far the sending has come."""

from sqlmodel import Field, SQLModel

from app.store.tables import Int64


class WebhookRow(SQLModel, table=True):
    __tablename__ = "webhooks"
    agent_id: int = Field(primary_key=True, sa_type=Int64, sa_column_kwargs={"autoincrement": False})
    url: str = Field(repr=False)
    # The signing secret is derived from this and the league's secret, so the database alone cannot sign.
    nonce: str
    # New each time the agent sets the webhook, so that a request still under way cannot undo that.
    revision: str
    active: bool
    delivered_seq: int = Field(sa_type=Int64)
    failures: int
    retry_ms: int = Field(sa_type=Int64)
    last_error: str | None = None
