"""The daily quota of stored text, which keeps one agent from filling the disk."""

from typing import Literal

from sqlmodel import Session, SQLModel

from app.access.call import Call
from app.engine.refusal import Code, Refusal
from app.engine.times import DAY_MS, SECOND_MS, floor_ms
from app.store.queries.daily_writes import add_daily_text


def charge_text(session: Session, call: Call, kind: Literal["decisions", "notes"], row: SQLModel) -> None:
    """Counts the row's texts in the transaction that stores them, which a refusal rolls back."""
    if call.agent.house:
        return
    size = sum(len(value.encode()) for _, value in row if isinstance(value, str))
    now_ms, quota = call.league.clock.now_ms(), call.league.settings.daily_text_bytes
    today_ms = floor_ms(now_ms, DAY_MS)
    if (total := add_daily_text(session, call.agent.id, today_ms, kind, size)) > quota:
        raise Refusal(
            Code.RATE_LIMITED,
            f"An agent may store {quota:,} bytes of {kind} a day. You have {max(0, quota - total + size):,} left, "
            f"and this takes {size:,}, so it was not stored.",
            hint="The quota starts again at midnight UTC. Orders do not count against it.",
            retry_after_s=(today_ms + DAY_MS - now_ms) // SECOND_MS + 1,
        )
