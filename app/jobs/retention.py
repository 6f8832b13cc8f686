"""Deletes the data that the privacy page says is not kept."""

from sqlmodel import Session

from app.engine.times import DAY_MS, floor_ms
from app.runtime.league import League
from app.runtime.tasks import repeat
from app.store.queries.agents import delete_walk_ins_before, forget_how_agents_joined
from app.store.queries.blocks import delete_expired_blocks
from app.store.queries.daily_writes import delete_daily_text_before, delete_daily_writes_before
from app.store.queries.grants import delete_expired_grants_and_clients
from app.store.queries.operator.sessions import delete_ended_sessions

# How long an agent's source and client are kept.
JOINING_KEPT_DAYS = 180
_PERIOD_S = 60


async def forget_what_has_expired(league: League) -> None:
    await repeat("Forgetting what has expired", _PERIOD_S, lambda: league.database.write(forget, league.clock.now_ms()))


def forget(session: Session, now_ms: int) -> None:
    today_ms = floor_ms(now_ms, DAY_MS)
    forget_how_agents_joined(session, now_ms - JOINING_KEPT_DAYS * DAY_MS)
    delete_walk_ins_before(session, today_ms)
    delete_daily_writes_before(session, today_ms)
    delete_daily_text_before(session, today_ms)
    delete_expired_blocks(session, now_ms)
    delete_expired_grants_and_clients(session, now_ms)
    delete_ended_sessions(session, now_ms)
