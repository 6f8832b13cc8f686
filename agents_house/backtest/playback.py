"""Runs strategies on past bars through the engine, for the backtester and for the demo's history."""

import math
from collections.abc import Callable, Iterator, Mapping

from msgspec.structs import astuple, replace

from agents_house.backtest.commands import command_for
from agents_house.strategies.actions import Action, Held, Portfolio, waiting_of
from agents_house.strategies.requests import NO_PARTNER
from agents_house.strategies.strategy import Situation, Strategy, decide_all
from agents_house.strategies.vetting import Rejection
from app.engine.bar_reviews import BarReviews
from app.engine.commands import TradingCommand
from app.engine.engine import Engine
from app.engine.refusal import Refusal
from app.engine.risk import exposure
from app.engine.rulebook import Rulebook
from app.engine.times import HOUR_MS, INTERVALS_MS, MINUTE_MS
from app.market.history import History
from app.market.increments import traded_instrument
from app.signals.columns import Columns

# Submits an agent's command to the engine, with the action behind it and its time of arrival.
Submit = Callable[[int, TradingCommand, Action, int], None]


def decision_step_ms(rules: Rulebook, interval_ms: int) -> int:
    """How often a strategy may decide: as each bar closes, or in a contest only as each cycle's price is fixed."""
    return math.lcm(rules.cycle_ms, MINUTE_MS) if rules.fills.price == "cycle" else interval_ms


class Playback:
    """`strategies` is keyed by agent, whose account must be open. `rejected` collects what failed vetting."""

    def __init__(self, engine: Engine, history: History, strategies: Mapping[int, Strategy], submit: Submit) -> None:
        self.rejected: list[Rejection] = []
        self._engine = engine
        self._history = history
        self._strategies = strategies
        self._submit = submit
        traded = [market for market in history.series if not engine.rules.is_context(market)]
        self._closed: dict[int, dict[str, Columns]] = {
            interval_ms: {market: history.columns(market, interval_ms) for market in traded}
            for interval_ms in {INTERVALS_MS[strategy.interval] for strategy in strategies.values()}
        }
        self._steps = {interval_ms: decision_step_ms(engine.rules, interval_ms) for interval_ms in self._closed}
        self._reviews = BarReviews(engine)
        self._unpaired: list[tuple[int, Action]] = []
        for series in history.series.values():
            engine.list_market(traded_instrument(series))

    def play(self, from_ms: int, period_ms: int = HOUR_MS, *, decide_before_ms: float = math.inf) -> Iterator[int]:
        """Yields each multiple of `period_ms` after `from_ms`, once the engine has seen everything before it.

        Bars before `from_ms` are only shown to the strategies.
        """
        engine, history = self._engine, self._history
        pauses = iter(range(from_ms - from_ms % period_ms + period_ms, history.end_ms + 1, period_ms))
        pause_ms = next(pauses, None)
        for start_ms, bars, settlements in history.between(from_ms, history.end_ms).minutes():
            while pause_ms is not None and pause_ms <= start_ms:
                yield pause_ms
                pause_ms = next(pauses, None)
            if self._unpaired:
                self._pair(start_ms)
            for interval_ms, step_ms in self._steps.items():
                if start_ms % step_ms == 0 and start_ms < decide_before_ms:
                    self._decide(interval_ms, start_ms)
            self._reviews.review(start_ms)
            for settlement in settlements:
                engine.fund(settlement, engine.holdings_at(settlement.market, start_ms), start_ms)
            if bars:
                engine.on_bars(bars)
        if pause_ms is not None:
            yield pause_ms
            yield from pauses

    def _decide(self, interval_ms: int, now_ms: int) -> None:
        mids = self._engine.state.mids
        known, stale_ms = {}, now_ms - interval_ms - min(interval_ms, self._steps[interval_ms])
        for market, bars in self._closed[interval_ms].items():
            count = int(bars.start_ms.searchsorted(now_ms - interval_ms, "right"))
            if count and bars.start_ms[count - 1] > stale_ms and market in mids:
                known[market] = bars, count
        for agent, strategy in self._strategies.items():
            if not known or INTERVALS_MS[strategy.interval] != interval_ms:
                continue
            portfolio, lookback = self._portfolio(agent), strategy.lookback
            situations = [
                Situation.of(market, _window(bars, count, lookback), mids[market], portfolio)
                for market, (bars, count) in known.items()
            ]
            vetted = decide_all(strategy, situations, portfolio)
            self.rejected += vetted.rejected
            for action in vetted.accepted:
                if action.awaits_partner:
                    self._unpaired.append((agent, action))
                elif action.kind != "hold":
                    self._send(agent, action, portfolio, now_ms)

    def _pair(self, now_ms: int) -> None:
        """The first entry of a pair gets its id at the next open, so the second is sent one bar after it."""
        for agent, action in self._unpaired:
            portfolio = self._portfolio(agent)
            if ids := [each.id for each in portfolio.waiting if each.market == action.oco and each.is_entry]:
                self._send(agent, replace(action, oco=ids[-1]), portfolio, now_ms)
            else:
                self.rejected.append(Rejection(action, NO_PARTNER))
        self._unpaired.clear()

    def _send(self, agent: int, action: Action, portfolio: Portfolio, now_ms: int) -> None:
        try:
            command = command_for(action, portfolio)
        except Refusal as refusal:
            self.rejected.append(Rejection(action, refusal.message))
        else:
            self._submit(agent, command, action, now_ms - 1)

    def _portfolio(self, agent: int) -> Portfolio:
        state, limits = self._engine.state, self._engine.rules.limits
        account = state.accounts[agent]
        stake = exposure(account, state.mids, state.rules)
        held = {
            market: Held(each.id, each.side, each.qty, each.entry_price, each.stop, each.opened_ms, each.target)
            for market, each in account.positions.items()
        }
        waiting = tuple(waiting_of(order, order.market) for order in account.orders.values())
        rooms = stake.equity * limits.leverage - stake.value, limits.positions - stake.count
        return Portfolio(stake.equity, held, *rooms, waiting)


def _window(bars: Columns, count: int, lookback: int) -> Columns:
    """Copies the bars: through a numpy view, a strategy could change the history or read later bars."""
    rows = slice(max(0, count - lookback), count)
    return Columns(*(column[rows].copy() for column in astuple(bars)))
