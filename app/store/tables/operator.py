"""What the operator's page remembers of a session."""

from sqlmodel import Field, SQLModel

from app.store.tables import Int64


class OperatorSessionRow(SQLModel, table=True):
    """Keyed by the digest of its cookie. A session has no row until it posts a form, so signing in writes nothing."""

    __tablename__ = "operator_sessions"
    digest: str = Field(primary_key=True)
    ends_ms: int = Field(sa_type=Int64)
    signed_out: bool = False
    # The digest of the latest form that was carried out, and what the operator was told, encrypted under the cookie.
    last_form: str | None = None
    outcome: str | None = None
