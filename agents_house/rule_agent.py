"""A strategy trading in a league, through the public API alone."""

import logging
from collections.abc import Sequence

import numpy as np

from agents_house.actions import Portfolio
from agents_house.client import Client
from agents_house.errors import LeagueError
from agents_house.execution import Attempt, carry_out
from agents_house.strategy import Situation, Strategy, decide_all
from app.contract.markets import CandleView
from app.engine.prices import market_key, split_market
from app.engine.times import from_rfc3339
from app.market.source import INTERVALS_MS
from app.signals.columns import Columns

log = logging.getLogger(__name__)

_DEFAULT_MARKETS = 4


class RuleAgent:
    """It trades `markets`, such as `bybit:BTCUSDT`, or else the four busiest of the league's first venue.

    Each closed bar is acted on once, so `run_cycle` may be called as often as one likes.
    """

    def __init__(self, strategy: Strategy, client: Client, markets: Sequence[str] | None = None) -> None:
        self.strategy = strategy
        self._client = client
        self._markets = markets
        self._decided_ms: dict[str, int] = {}

    async def run_cycle(self) -> list[Attempt]:
        """Raises `LeagueError` if the account cannot be read. A market that fails is left for the next cycle."""
        account = await self._client.account()
        if account.status == "frozen":
            account = await self._client.resume()
        portfolio = Portfolio.of(account)
        by_close: dict[int, list[Situation]] = {}
        for market in dict.fromkeys([*(self._markets or await self._busiest()), *portfolio.held]):
            if candles := await self._candles(market):
                closed_ms = from_rfc3339(candles[-1].time) + INTERVALS_MS[self.strategy.interval]
                situation = Situation(market, _columns(candles), candles[-1].close, portfolio.held.get(market))
                by_close.setdefault(closed_ms, []).append(situation)
        # A market whose candles lag behind the others' is left until they have caught up.
        latest_ms = max(by_close, default=0)
        due = [each for each in by_close.get(latest_ms, []) if latest_ms > self._decided_ms.get(each.market, 0)]
        return await self._act(latest_ms, due, portfolio)

    async def _act(self, closed_ms: int, situations: list[Situation], portfolio: Portfolio) -> list[Attempt]:
        self._decided_ms |= {situation.market: closed_ms for situation in situations}
        vetted = decide_all(self.strategy, situations, portfolio)
        for rejection in vetted.rejected:
            log.info("%s held back in %s: %s", self.strategy.name, rejection.action.market, rejection.cause)
        attempts = await carry_out(self._client, vetted.accepted, portfolio, cycle_id=str(closed_ms))
        for attempt in attempts:
            if attempt.error is not None:
                log.warning("%s could not trade %s: %s", self.strategy.name, attempt.action.market, attempt.error)
        return attempts

    async def _busiest(self) -> list[str]:
        listed = (await self._client.markets()).markets
        first = [market_key(each.venue, each.symbol) for each in listed if each.venue == listed[0].venue]
        return first[:_DEFAULT_MARKETS]

    async def _candles(self, market: str) -> list[CandleView]:
        venue, symbol = split_market(market)
        try:
            return (await self._client.candles(symbol, self.strategy.interval, self.strategy.lookback, venue)).candles
        except LeagueError as error:
            log.warning("%s has no candles for %s: %s", self.strategy.name, market, error)
            return []


def _columns(candles: Sequence[CandleView]) -> Columns:
    rows = [(each.open, each.high, each.low, each.close, each.volume) for each in candles]
    starts = np.array([from_rfc3339(each.time) for each in candles], dtype=np.int64)
    return Columns(starts, *np.array(rows, dtype=np.float64).T.copy())
