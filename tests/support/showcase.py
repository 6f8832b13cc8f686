"""A league with a past, for the site's tests: a flagged agent on top, a sound leader, and awkward names."""

from contextlib import closing
from decimal import Decimal

from app.engine.times import DAY_MS, HOUR_MS, floor_ms, from_rfc3339
from app.leaderboard.nightly.run import score_midnight
from app.scoring.trades import Trade
from app.settings import Settings
from app.store.queries.marks import Basket, finish_mark, write_equities
from app.store.tables.agents import AgentRow
from tests.support.inprocess.world import START
from tests.support.seeding import RULEBOOK, new_store, seed_agent

DAYS = 12
MARKUP = "<b>x</b>\"'&amp;<script>alert(1)</script>"
ARABIC = "متداول الاتجاه الصاعد"
LONG_WORD = "W" * 40
FILLERS = 22

# Each agent's results on each of its days.
RECORDS = {
    "Flash Pan": [[2, 1, 3] * 5],
    "Steady Hand": [[2, -1, 0.5], [1.5, -1, 0.4]] * (DAYS // 2),
    "House Coin": [[2, -1, 1], [-1, -1, 0.3]] * (DAYS // 2),
    "Markup": [[1, -1], [-1, 0.9]] * (DAYS // 2),
    "Arabic": [[1, -1], [-1, 0.8]] * (DAYS // 2),
    "Long": [[1, -1], [-1, 0.7]] * (DAYS // 2),
    **{f"Filler {number:02}": [[0.6 - number / 50, -1], [-1, 0.5]] * (DAYS // 2) for number in range(FILLERS)},
    "Gapped": [[-1, -1], [-1, -400]] * (DAYS // 2),
    "Learner": [[1, -1, 1, 1]],
}
RENAMED = {"Markup": MARKUP, "Arabic": ARABIC, "Long": LONG_WORD}


def seed_showcase(data_dir):
    midnight_ms = floor_ms(from_rfc3339(START), DAY_MS)
    start_ms = midnight_ms - DAYS * DAY_MS
    with closing(new_store(Settings(), data_dir)) as database:
        with database.writing() as session:
            pasts = {}
            for number, (name, days) in enumerate(RECORDS.items()):
                trades = _trades(start_ms, days)
                balance = "100" if name == "Gapped" else None
                agent = seed_agent(session, name, start_ms + number, trades, balance=balance, house="House" in name)
                session.get(AgentRow, agent).name = RENAMED.get(name, name)
                pasts[agent] = trades
            for day in range(1, DAYS + 1):
                at_ms = start_ms + day * DAY_MS
                write_equities(session, at_ms, {agent: _equity(trades, at_ms) for agent, trades in pasts.items()})
                finish_mark(session, at_ms, Basket(Decimal(100_000 - 300 * (DAYS - day)), Decimal(3000)))
        score_midnight(database, RULEBOOK, midnight_ms, {})


def _trades(start_ms, days):
    return [
        Trade.from_r(at_ms, at_ms + 1, Decimal(str(r)))
        for day, results in enumerate(days)
        for hour, r in enumerate(results, 1)
        for at_ms in [start_ms + day * DAY_MS + hour * HOUR_MS]
    ]


def _equity(trades, at_ms):
    return max(100, 2000 + Decimal(sum(trade.r_millionths for trade in trades if trade.closed_ms < at_ms)) / 10**5)
