"""A strategy trading in a league, through the public API alone."""

import logging
from collections.abc import Sequence

import numpy as np

from agents_house.models.acting import awake_account
from agents_house.strategies.actions import Portfolio, cycle_prices
from agents_house.strategies.execution import Attempt, carry_out
from agents_house.strategies.strategy import Situation, Strategy, decide_all
from app.contract.markets import MOST_CANDLES, CandleView
from app.contract.snapshot import SnapshotView
from app.engine.prices import market_key, split_market
from app.engine.rulebook import Rulebook
from app.engine.times import INTERVALS_MS, NEVER_MS, from_rfc3339
from app.signals.columns import Columns
from skill_league import AsyncClient
from skill_league.errors import LeagueError

log = logging.getLogger(__name__)

_DEFAULT_MARKETS = 4


class RuleAgent:
    """It trades `markets`, such as `bybit:BTCUSDT`, or else the four busiest of the league's first venue.

    Each closed bar is acted on once, so `run_cycle` may be called as often as one likes. Where a contest fills at
    the cycle's price, it sees only the bars of that cycle's snapshot: a later one would show it the future.
    """

    def __init__(self, strategy: Strategy, client: AsyncClient, markets: Sequence[str] | None = None) -> None:
        self.strategy = strategy
        self._client = client
        self._markets = markets
        self._rules: Rulebook | None = None
        self._decided_ms: dict[str, int] = {}

    async def run_cycle(self) -> list[Attempt]:
        """Raises `LeagueError` if the account cannot be read. A market that fails is left for the next cycle."""
        rules = self._rules = self._rules or await self._client.rules()
        snapshot = await self._client.snapshot() if rules.fills.price == "cycle" else None
        fixed = {} if snapshot is None else cycle_prices(snapshot)
        portfolio = Portfolio.of(await awake_account(self._client), fixed)
        interval_ms, situations, closed = INTERVALS_MS[self.strategy.interval], [], {}
        for market in dict.fromkeys([*(self._markets or await self._busiest()), *portfolio.markets]):
            if (snapshot is None or market in fixed) and (candles := await self._candles(market, snapshot)):
                closed[market] = from_rfc3339(candles[-1].time) + interval_ms
                price = fixed.get(market, candles[-1].close)
                situations.append(Situation.of(market, _columns(candles), price, portfolio))
        # A market whose candles lag a whole bar behind the others' is left until they have caught up.
        latest_ms = max(closed.values(), default=0)
        due = {key: at for key, at in closed.items() if at > max(latest_ms - interval_ms, self._decided_ms.get(key, 0))}
        self._decided_ms |= due
        return await self._act(latest_ms, [each for each in situations if each.market in due], portfolio, snapshot)

    async def _act(
        self, closed_ms: int, situations: list[Situation], portfolio: Portfolio, snapshot: SnapshotView | None
    ) -> list[Attempt]:
        vetted = decide_all(self.strategy, situations, portfolio)
        for rejection in vetted.rejected:
            log.info("%s held back in %s: %s", self.strategy.name, rejection.action.market, rejection.cause)
        seen = None if snapshot is None else snapshot.id
        attempts = await carry_out(self._client, vetted.accepted, portfolio, cycle_id=str(closed_ms), snapshot_id=seen)
        for attempt in attempts:
            if attempt.error is not None:
                log.warning("%s could not trade %s: %s", self.strategy.name, attempt.action.market, attempt.error)
            elif attempt.remark:
                log.info("%s was told in %s: %s", self.strategy.name, attempt.action.market, attempt.remark)
        return attempts

    async def _busiest(self) -> list[str]:
        listed = (await self._client.markets()).markets
        first = [market_key(each.venue, each.symbol) for each in listed if each.venue == listed[0].venue]
        return first[:_DEFAULT_MARKETS]

    async def _candles(self, market: str, snapshot: SnapshotView | None) -> list[CandleView]:
        venue, symbol = split_market(market)
        interval, lookback = self.strategy.interval, self.strategy.lookback
        last_ms, spare = NEVER_MS, 0
        if snapshot is not None:
            last_ms = from_rfc3339(snapshot.at) - INTERVALS_MS[interval]
            spare = (from_rfc3339(snapshot.next_at) - last_ms) // INTERVALS_MS[interval]
        try:
            listed = await self._client.candles(symbol, interval, min(lookback + spare, MOST_CANDLES), venue)
        except LeagueError as error:
            log.warning("%s has no candles for %s: %s", self.strategy.name, market, error)
            return []
        return [each for each in listed.candles if from_rfc3339(each.time) <= last_ms][-lookback:]


def _columns(candles: Sequence[CandleView]) -> Columns:
    rows = [(each.open, each.high, each.low, each.close, each.volume) for each in candles]
    starts = np.array([from_rfc3339(each.time) for each in candles], dtype=np.int64)
    return Columns(starts, *np.array(rows, dtype=np.float64).T.copy())
