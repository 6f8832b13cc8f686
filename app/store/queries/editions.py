"""The editions of its rulebook that a store has run before the one in force."""

from datetime import datetime

import msgspec
from msgspec.structs import replace
from sqlmodel import Session, col, func, select

from app.engine.rulebook import Edition, PastEdition, Rulebook
from app.engine.times import to_datetime
from app.store.tables.agents import AgentRow
from app.store.tables.league import Fact
from app.store.tables.trading import LedgerRow


def with_earlier_editions(session: Session, stored: Rulebook, wanted: Rulebook, now_ms: int) -> Rulebook:
    """Returns `wanted` with the store's earlier editions, which include `stored` if `wanted` is newer."""
    earlier = {old.version: old for old in stored.earlier_editions}
    # The first release kept each edition as a fact of its own, without the time of the change.
    for text in session.exec(select(Fact.value).where(col(Fact.name).startswith("rulebook:"))).all():
        old = msgspec.json.decode(text, type=Edition)
        if old.version < stored.version and old.version not in earlier:
            earlier[old.version] = _past(session, old, None)
    if wanted.version > stored.version:
        earlier[stored.version] = _past(session, stored, to_datetime(now_ms))
    return replace(wanted, earlier_editions=tuple(earlier[version] for version in sorted(earlier)))


def _past(session: Session, old: Edition, replaced_at: datetime | None) -> PastEdition:
    last_opened = select(func.max(LedgerRow.agent_id)).where(
        col(LedgerRow.agent_id).in_(select(AgentRow.id)),
        LedgerRow.seq == 1,
        col(LedgerRow.text).contains(f'"rulebook":"{old.edition}"', autoescape=True),
    )
    figures = {key: getattr(old, key) for key in Edition.__struct_fields__}
    return PastEdition(**figures, replaced_at=replaced_at, last_agent=session.exec(last_opened).one())
