"""The history of a market that keeps hours and may split."""

from app.engine.times import HOUR_MS, from_rfc3339
from app.store.queries.price_history import history_coverage, load_history
from tests.support.contest_exchange import ContestExchange
from tests.support.inprocess import InProcessServer, World
from tests.support.server import accepted

RULEBOOK = """
extends = "season"
name = "cup"
[venues]
hyperliquid = false
binance = false
yahoo = { symbols = ["AAPL"], context = [] }
"""
FRIDAY_OPEN_MS, TUESDAY_OPEN_MS = from_rfc3339("2026-02-27T14:30:00Z"), from_rfc3339("2026-03-03T14:30:00Z")


def test_a_shares_history_spans_a_weekend_and_begins_again_at_a_split(tmp_path):
    (tmp_path / "cup.toml").write_text(RULEBOOK)
    with (
        World("2026-03-02T18:30:10Z", timer_ms=1000) as world,
        ContestExchange(world=world) as exchange,
        InProcessServer(tmp_path, exchange, {"LEAGUE_HISTORY_DAYS": "3"}, rulebook=tmp_path / "cup.toml") as server,
    ):

        def stored():
            with server.database.reading() as session:
                (run,) = history_coverage(session)
                bars = load_history(session, [run.market], run.first_ms, run.end_ms).bars(run.market)
            return run.first_ms, run.missing_minutes, {bar.close for bar in bars}

        world.advance(8)
        assert stored() == (FRIDAY_OPEN_MS, 0, {200})
        span = {"symbol": "AAPL", "interval": "1h", "start": "2026-02-27", "end": "2026-02-28"}
        friday = accepted(server.http.get("/api/candles", params=span))["candles"]
        assert [from_rfc3339(each["time"]) for each in friday] == [FRIDAY_OPEN_MS + n * HOUR_MS for n in range(7)]

        server.kill()
        world.jump_to("2026-03-03T14:40:10Z")
        exchange.split("AAPL", 4, 1)
        server.start()
        world.advance(8)
        assert stored() == (TUESDAY_OPEN_MS, 0, {50})
