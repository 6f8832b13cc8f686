"""Blocks on agents and on addresses."""

from sqlalchemy import ColumnElement, func, or_
from sqlmodel import Session, col, delete, select

from app.store.db.bulk import insert_rows
from app.store.tables.moderation import BlockRow


def agent_subject(agent: int) -> str:
    return f"agent:{agent}"


def address_subject(address_hmac: str) -> str:
    return f"address:{address_hmac}"


def agent_in(subject: str) -> int | None:
    kind, _, name = subject.partition(":")
    return int(name) if kind == "agent" else None


def put_block(session: Session, block: BlockRow) -> None:
    row = (block.subject, block.automatic, block.since_ms, block.until_ms, block.reason)
    insert_rows(session, BlockRow, [row], replacing=("since_ms", "until_ms", "reason"))


def lift_blocks(session: Session, subject: str) -> int:
    return session.exec(delete(BlockRow).where(col(BlockRow.subject) == subject)).rowcount


def blocks_in_force(session: Session, now_ms: int, limit: int | None = None) -> list[BlockRow]:
    """The operator's blocks first, and then the automatic ones, each newest first."""
    order = (col(BlockRow.automatic), col(BlockRow.since_ms).desc())
    return list(session.exec(select(BlockRow).where(_lasts_past(now_ms)).order_by(*order).limit(limit)))


def blocks_fingerprint(session: Session) -> tuple[int, int]:
    """Changes whenever a block is made, renewed or lifted, and is much cheaper to read than the blocks."""
    count, total = session.exec(select(func.count(), func.sum(BlockRow.since_ms))).one()
    return count, int(total or 0)


def delete_expired_blocks(session: Session, now_ms: int) -> None:
    session.exec(delete(BlockRow).where(~_lasts_past(now_ms)))


def _lasts_past(now_ms: int) -> ColumnElement[bool]:
    return or_(col(BlockRow.until_ms).is_(None), col(BlockRow.until_ms) > now_ms)
