"""Tests a model's proposed strategy against its current one, on bars from before anything that it was shown."""

import asyncio
from collections.abc import Sequence
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from agents_house.backtest.run import backtest, history_of
from agents_house.cycle import Cycle
from agents_house.strategies.reference import ReferenceStrategy
from app.engine.money import plain
from app.engine.prices import Instrument
from app.engine.rulebook import Rulebook
from app.engine.times import HOUR_MS, from_rfc3339, rfc3339
from app.market.history import History
from skill_league.errors import LeagueError

_MARKETS = 4
_FEWEST_HOURS = 100


class Verdict(Struct, frozen=True):
    adopted: bool
    why: str


async def judge(
    cycle: Cycle, markets: Sequence[str], current: ReferenceStrategy | None, proposed: ReferenceStrategy, until_ms: int
) -> Verdict:
    """Only bars that had closed by `until_ms` are used."""
    if proposed == current:
        return Verdict(False, "It is the current strategy.")
    try:
        history = await _history(cycle, markets, until_ms)
    except LeagueError as error:
        return Verdict(False, f"There are no bars to test it on: {error}")
    return await asyncio.to_thread(compare, current, proposed, history, cycle.rules)


def compare(
    current: ReferenceStrategy | None, proposed: ReferenceStrategy, history: History, rules: Rulebook
) -> Verdict:
    """Backtests both over the same hours. With no current strategy, the baseline is not trading."""
    from_ms = history.start_ms + max(each.lookback for each in (current, proposed) if each is not None) * HOUR_MS
    if (hours := (history.end_ms - from_ms) // HOUR_MS) < _FEWEST_HOURS:
        return Verdict(False, f"A test needs {_FEWEST_HOURS} hours of unseen bars, and there are {max(hours, 0)}.")

    def equity(strategy: ReferenceStrategy | None) -> Decimal:
        return rules.capital if strategy is None else backtest(strategy, history, rules, from_ms=from_ms).equity

    old, new = equity(current), equity(proposed)
    span = f"From {rfc3339(from_ms)} to {rfc3339(history.end_ms)}"
    rival = "not trading" if current is None else "the current strategy"
    return Verdict(new > old, f"{span} it ended with ${plain(new)} after costs, against ${plain(old)} for {rival}.")


async def _history(cycle: Cycle, markets: Sequence[str], until_ms: int) -> History:
    listed, unseen = await cycle.markets(), []
    for market in [each for each in markets if each in listed][:_MARKETS]:
        view, hourly = listed[market], await cycle.candles(market, "1h")
        if candles := [each for each in hourly.candles if from_rfc3339(each.time) + HOUR_MS <= until_ms]:
            instrument = Instrument(view.venue, view.symbol, view.tick, view.step, view.min_qty, view.min_notional)
            unseen.append((instrument, replace(hourly, candles=candles)))
    return history_of(cycle.snapshot.prices, unseen)
