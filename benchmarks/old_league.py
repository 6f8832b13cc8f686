"""A two-year-old league, written straight into a store."""

import random
import time
from decimal import Decimal

from sqlalchemy import text
from sqlmodel import Session

from app.engine.times import DAY_MS, HOUR_MS, floor_ms
from app.leaderboard.nightly.run import score_midnight
from app.scoring.trades import Trade
from app.store.db.bulk import insert_rows
from app.store.db.database import Database
from app.store.tables.scores import MarkTimeRow
from benchmarks.population import BIDS, BTC, Population
from tests.support.seeding import RULEBOOK, seed_agent

DAYS = 730
VETERANS = [f"veteran-{number}" for number in range(160)]
# Its trades went through the engine, so it has a real ledger.
BUSY = "agent-1"


def seed_old_league(database: Database, busy_trades: int) -> None:
    """Each veteran has 300 trades, an equity that moved at every hourly mark, and a score for every night."""
    chance, midnight_ms = random.Random(1), floor_ms(time.time_ns() // 1_000_000, DAY_MS)
    start_ms = midnight_ms - DAYS * DAY_MS
    Population(database, 1, {BTC: BIDS[BTC]}, start_ms).go_round_often(
        BTC, busy_trades, (DAYS - 1) * DAY_MS // busy_trades
    )
    with database.writing() as session:
        for name in VETERANS:
            times_ms = sorted(chance.randrange(start_ms, midnight_ms - 1) for _ in range(300))
            past = [Trade.from_r(at_ms, at_ms + 1, Decimal(chance.choice(("-1", "1.1")))) for at_ms in times_ms]
            seed_agent(session, name, start_ms, past)
        hours_ms = range(start_ms + HOUR_MS, midnight_ms + 1, HOUR_MS)
        insert_rows(session, MarkTimeRow, [(at_ms, chance.randrange(90_000, 110_000), 3000) for at_ms in hours_ms])
        _run(
            session,
            "INSERT INTO marks SELECT id, at_ms, CAST(1900 + (at_ms / 3600000 + id) % 199 AS TEXT)"
            " FROM agents CROSS JOIN mark_times WHERE at_ms > joined_ms ORDER BY id, at_ms",
        )
        for day_ms in range(start_ms + DAY_MS, midnight_ms, DAY_MS):
            _run(
                session,
                "INSERT INTO nights (state, cutoff_ms, scheduled, rulebook, btc, eth)"
                f" VALUES ('published', {day_ms}, true, '{RULEBOOK.edition}', '100000', '3000')",
            )
    score_midnight(database, RULEBOOK, midnight_ms, {})
    with database.writing() as session:
        _run(session, "INSERT INTO scores SELECT agent_id, id, body FROM scores CROSS JOIN nights WHERE id < night_id")
        if not database.is_sqlite:
            _run(session, "ANALYZE")


def _run(session: Session, statement: str) -> None:
    session.connection().execute(text(statement))
