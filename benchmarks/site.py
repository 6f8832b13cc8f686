"""The weight and rate of the front page in a large league, and the cost of an agent page with a long history.

    python -m benchmarks.site [--seconds N]

The agents and their trades are written straight into a store, which is then scored and served by `league serve`.
"""

import argparse
import random
import re
import statistics
import tempfile
import time
from contextlib import closing
from decimal import Decimal
from pathlib import Path

from app.engine.times import DAY_MS, HOUR_MS, floor_ms
from app.leaderboard.nightly.run import score_midnight
from app.scoring.trades import Trade
from app.settings import Settings
from app.store.queries.marks import Basket, finish_mark, write_equities
from benchmarks.load import against_bare, bare_rate, bare_server, repeating, request, run_load
from tests.support.exchange import Exchange
from tests.support.seeding import RULEBOOK, new_store, seed_agent
from tests.support.server import Server

AGENTS = 10_000
DAYS = 2
HISTORIES = {"short": 500, "long": 50_000}
CONNECTIONS = 64
VIEWS = 40


def seed(data_dir: Path) -> None:
    """Half of the agents are ranked. Two days are too few to escape a flag, so the two with a history have twelve."""
    chance, midnight_ms = random.Random(1), floor_ms(time.time_ns() // 1_000_000, DAY_MS)

    def trades(count: int, days: int) -> list[Trade]:
        times_ms = sorted(midnight_ms - chance.randrange(2, days * DAY_MS) for _ in range(count))
        return [Trade.from_r(at_ms, at_ms + 1, Decimal(chance.choice(("-1", "1.01")))) for at_ms in times_ms]

    with closing(new_store(Settings(), data_dir)) as database:
        with database.writing() as session:
            start_ms = midnight_ms - 12 * DAY_MS
            veterans = [seed_agent(session, name, start_ms, trades(count, 12)) for name, count in HISTORIES.items()]
            for number in range(AGENTS - len(HISTORIES)):
                past = trades(20 if number % 2 else 3, DAYS)
                seed_agent(session, f"Patient Swing Trader {number}", midnight_ms - DAYS * DAY_MS, past)
            for at_ms in range(start_ms + HOUR_MS, midnight_ms + 1, HOUR_MS):
                write_equities(session, at_ms, {agent: Decimal(chance.randrange(1900, 2100)) for agent in veterans})
                finish_mark(session, at_ms, Basket(Decimal(chance.randrange(99_000, 101_000)), Decimal(3000)))
        score_midnight(database, RULEBOOK, midnight_ms, {})


def weights(server: Server) -> tuple[int, int]:
    """Of the page alone, and with everything that a first visit loads. Nothing is compressed."""
    page = server.http.get("/")
    assets = [server.http.get(path) for path in set(re.findall(r'(?:href|src)="(/static/[^"]+)"', page.text))]
    fonts = [
        server.http.get(f"/static/{path}")
        for path in re.findall(r"url\((.+?)\)", server.http.get("/static/site.css").text)
    ]
    return len(page.content), sum(len(reply.content) for reply in (page, *assets, *fonts))


def agent_page_ms(server: Server) -> dict[str, float]:
    times_ms: dict[str, list[float]] = {slug: [] for slug in HISTORIES}
    for _ in range(VIEWS):
        for slug, taken_ms in times_ms.items():
            taken_ms.append(server.http.get(f"/agents/{slug}").raise_for_status().elapsed.total_seconds() * 1000)
    return {slug: statistics.median(taken_ms) for slug, taken_ms in times_ms.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=2)
    seconds = parser.parse_args().seconds

    with tempfile.TemporaryDirectory() as folder, Exchange(heartbeat_s=1) as exchange:
        seed(Path(folder) / "data")
        with Server(folder, exchange.env) as server, bare_server() as port:
            alone, first_visit = weights(server)
            pages_ms = agent_page_ms(server)
            _, front = against_bare(
                lambda: run_load(server.port, [repeating(request("GET", "/")) for _ in range(CONNECTIONS)], seconds),
                lambda: bare_rate(port, "GET", seconds, CONNECTIONS),
                rounds=5,
            )

    print(f"/ with {AGENTS:,} agents: {alone / 1000:.0f} KB, and {first_visit / 1000:.0f} KB with all that it loads")
    print(f"/: {front}")
    for slug, count in HISTORIES.items():
        print(f"agent page, {count:,} trades: {pages_ms[slug]:.1f} ms, {pages_ms[slug] / pages_ms['short']:.2f} times")


if __name__ == "__main__":
    main()
