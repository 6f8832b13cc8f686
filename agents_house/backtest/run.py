"""One strategy on past bars, through the league's own engine and score."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from agents_house.backtest.playback import Playback
from agents_house.strategies.actions import Action, find_market
from agents_house.strategies.strategy import Strategy
from app.contract.markets import CandleList
from app.contract.unused_terms import unused_terms
from app.engine.accounts import Status
from app.engine.commands import Open, TradingCommand
from app.engine.engine import Engine
from app.engine.events import OrderCancelled
from app.engine.money import ZERO, cash
from app.engine.orders import Trade
from app.engine.prices import Instrument
from app.engine.refusal import Refusal
from app.engine.rulebook import Dates, Rulebook
from app.engine.state import Changes
from app.engine.times import INTERVALS_MS, floor_ms, from_rfc3339
from app.market.history import History
from app.market.series import CLOSE, OPEN, Series
from app.review.facts import TradeFacts
from app.review.replay import appraise
from app.scoring.figures import Figures, buy_and_hold, supporting_figures
from app.scoring.returns import Returns, returns_of
from app.scoring.skill import Score
from skill_league.types.review import Review

_AGENT = 1
_AS_PLANNED = ("requested", "expired", "oco", "position_closed")
_BUY_AND_HOLD = ("BTC", "ETH")


class BacktestResult(Struct, frozen=True):
    """Positions that are open at the end stay open. `refusals` counts the refused actions by cause."""

    trades: list[Trade]
    equity: Decimal
    returns: Returns
    status: Status
    score: Score
    figures: Figures
    refusals: dict[str, int]
    review: Review | None = None
    # The same trades, each with its fills and excursions.
    facts: list[TradeFacts] = []


def backtest(
    strategy: Strategy,
    history: History,
    rules: Rulebook,
    *,
    from_ms: int | None = None,
    on_progress: Callable[[float], None] | None = None,
) -> BacktestResult:
    """Bars before `from_ms` only warm the strategy up. `on_progress` is told the share that is done."""
    from_ms = history.start_ms if from_ms is None else from_ms
    # A contest's dates say nothing about the past.
    engine = Engine(replace(rules, dates=Dates()), "recorded")
    sent: list[TradingCommand] = []

    def submit(agent: int, command: TradingCommand, action: Action, arrival_ms: int) -> None:
        sent.append(command)
        engine.submit(len(sent), agent, command, arrival_ms)

    playback, state = Playback(engine, history, {_AGENT: strategy}, submit), engine.state
    # The bars before give each market a price, without which the strategy could not decide at `from_ms` itself.
    before = (
        bar for each in history.series.values() for bar in each.between(from_ms - each.interval_ms, from_ms).bars()
    )
    for bar in before:
        engine.on_bars([bar])
    engine.submit(0, _AGENT, Open(), from_ms)
    marks = []
    for at_ms in playback.play(from_ms, rules.scoring.mark_interval_ms):
        marks.append(state.accounts[_AGENT].equity(state.mids))
        if on_progress is not None:
            on_progress((at_ms - from_ms) / (history.end_ms - from_ms))

    changes, account = engine.drain(), state.accounts[_AGENT]
    for _, fault in changes.faults:
        raise fault
    refusals = Counter(_not_done(sent, changes, rules))
    refusals.update(rejection.cause for rejection in playback.rejected)
    equity = cash(account.equity(state.mids))
    if history.end_ms % rules.scoring.mark_interval_ms:
        marks.append(equity)
    appraisal = appraise(changes.entries, history, rules, still_open=_as_if_closed(engine), strategy=strategy.name)
    return BacktestResult(
        trades=[each.trade for each in appraisal.trades],
        equity=equity,
        returns=returns_of(equity, _buy_and_hold(history, from_ms), ZERO, rules),
        status=account.status(state.now_ms),
        score=appraisal.score,
        figures=supporting_figures(rules.capital, marks),
        refusals=dict(refusals.most_common()),
        review=appraisal.review,
        facts=appraisal.trades,
    )


def _not_done(sent: list[TradingCommand], changes: Changes, rules: Rulebook) -> Iterator[str]:
    """The cause of each refusal, unused term, and waiting order that a rule stopped. Tickets count `sent` from 1."""
    for ticket, answer in changes.answers:
        if isinstance(answer, Refusal):
            yield answer.code.value
        elif ticket:
            yield from unused_terms(rules, sent[ticket - 1], answer)
    for entry in changes.entries:
        if isinstance(entry.event, OrderCancelled) and (reason := entry.event.order.cancel_reason) not in _AS_PLANNED:
            yield f"A waiting order was cancelled: {reason}."


def history_of(label: str, markets: Iterable[tuple[Instrument, CandleList]]) -> History:
    """A `History` from a league's candles, without funding. A stock's candles shift from half past to the hour."""
    series = []
    for instrument, listed in markets:
        candles, interval_ms = listed.candles, INTERVALS_MS[listed.interval]
        ticks = [[round(price / instrument.tick) for price in (c.open, c.high, c.low, c.close)] for c in candles]
        series.append(
            Series(
                instrument,
                np.array([floor_ms(from_rfc3339(candle.time), interval_ms) for candle in candles], dtype=np.int64),
                np.array(ticks, dtype=np.int64).reshape(-1, 4),
                np.array([float(candle.volume) for candle in candles]),
                interval_ms=interval_ms,
            )
        )
    return History(label, series)


def _as_if_closed(engine: Engine) -> list[Trade]:
    """The open positions as closed trades. The transaction is never committed, so nothing really closes."""
    txn = engine.state.begin(_AGENT)
    closed = [txn.exit_at_quote(each, each.qty, "close")[1] for each in list(txn.account.positions.values())]
    return [trade for trade in closed if trade is not None]


def _buy_and_hold(history: History, from_ms: int) -> float | None:
    played = history.between(from_ms, history.end_ms).series
    prices = []
    for coin in _BUY_AND_HOLD:
        if (market := find_market(coin, played)) is None or not len(series := played[market]):
            return None
        prices.append((Decimal(int(series.ticks[0, OPEN])), Decimal(int(series.ticks[-1, CLOSE]))))
    return buy_and_hold(prices)
