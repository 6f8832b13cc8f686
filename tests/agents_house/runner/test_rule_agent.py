from decimal import Decimal
from types import SimpleNamespace as Fields

import pytest

from agents_house.runner.rule_agent import RuleAgent
from agents_house.strategies.actions import Action
from app.contract.markets import CandleView
from app.engine.prices import split_market
from app.engine.times import HOUR_MS, rfc3339
from app.rulebooks import load_rulebook

pytestmark = pytest.mark.anyio

# Each market's price in the cycle that began at 18:00, and how far past the hour its bars begin.
MARKETS = {"binance:ETHUSDT": (3000, 0), "yahoo:AAPL": (200, HOUR_MS // 2), "yahoo:MSFT": (None, HOUR_MS // 2)}


class Season:
    """A league four hours into a six-hour cycle. Each bar closes at the number of the hour in which it began."""

    def __init__(self):
        self.orders = []

    async def rules(self):
        return load_rulebook("season")

    async def snapshot(self):
        cards = [
            Fields(venue=venue, symbol=symbol, price=Decimal(price or 1), tradable=price is not None)
            for market, (price, _) in MARKETS.items()
            for venue, symbol in [split_market(market)]
        ]
        return Fields(id="at-18", at=rfc3339(18 * HOUR_MS), next_at=rfc3339(24 * HOUR_MS), scorecards=cards)

    async def account(self):
        return Fields(
            status="active", equity=Decimal(100), positions=[], orders=[], limits=Fields(leverage=100, positions=8)
        )

    async def candles(self, symbol, interval, limit, venue):
        past_ms = MARKETS[f"{venue}:{symbol}"][1]
        bars = [CandleView(rfc3339(hour * HOUR_MS + past_ms), *[Decimal(hour)] * 5) for hour in range(22)]
        return Fields(candles=bars[-limit:])

    async def place_order(self, symbol, side, **fields):
        self.orders.append((symbol, fields["snapshot_id"]))


class Watcher:
    name, interval, lookback = "watcher", "1h", 2

    def __init__(self):
        self.seen = {}

    def decide(self, situation):
        self.seen[situation.market] = situation.price, situation.bars.close.tolist()
        return Action("open_long", size=0.1, stop=1)


async def test_in_a_contest_a_strategy_sees_the_cycles_price_and_no_bar_that_closed_after_it():
    league, strategy = Season(), Watcher()
    agent = RuleAgent(strategy, league, list(MARKETS))
    await agent.run_cycle()
    assert await agent.run_cycle() == []
    assert strategy.seen == {"binance:ETHUSDT": (3000, [16, 17]), "yahoo:AAPL": (200, [15, 16])}
    assert league.orders == [("ETHUSDT", "at-18"), ("AAPL", "at-18")]
