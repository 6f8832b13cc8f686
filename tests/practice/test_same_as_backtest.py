"""A reference strategy makes the same trades through a run's API as in the backtester."""

import httpx

from agents_house.backtest.run import backtest
from agents_house.runner.rule_agent import RuleAgent
from agents_house.strategies.reference import STRATEGIES
from app.engine.times import DAY_MS, HOUR_MS, rfc3339
from app.market.recording import read_recording
from app.rulebooks import load_rulebook
from skill_league import AsyncClient
from tests.support.practice import Player, store_history


class _InProcess(httpx.AsyncBaseTransport):
    def __init__(self, server):
        self.handle_async_request = server.request


def trades_both_ways(server, strategy, history, days):
    start_ms = history.start_ms + 2 * DAY_MS - history.start_ms % HOUR_MS
    history = history.between(history.start_ms, start_ms + days * DAY_MS)
    store_history(server, history)
    run = Player(server.join(), days=days, start=rfc3339(start_ms), symbols=list(history.series)).run

    async def play():
        async with AsyncClient(run["url"], run["key"], transport=_InProcess(server)) as client:
            agent = RuleAgent(strategy, client, run["markets"])
            await agent.run_cycle()
            while await client.sleep(3600):
                await agent.run_cycle()
            return (await client.trades(500)).trades

    played = [each for each in reversed(server.world.run(play, patience_s=None)) if each.exit_reason != "ended"]
    expected = backtest(strategy, history, load_rulebook(), from_ms=start_ms).trades
    return (
        [(each.id, each.qty, each.pnl, each.funding, each.opened_at, each.closed_at) for each in played],
        [(e.id, e.qty, e.pnl, e.funding, rfc3339(e.opened_ms), rfc3339(e.closed_ms)) for e in expected],
    )


def test_on_a_recording_whose_bars_jump_and_that_has_a_stray_price_later(server, shared, tmp_path):
    for path in (shared / "market" / "binance_perp_2025-05").glob("SOL*"):
        (tmp_path / path.name).symlink_to(path)
    played, expected = trades_both_ways(server, STRATEGIES["mean-reversion"], read_recording(tmp_path), 4)
    assert played == expected
    assert len(played) > 5
