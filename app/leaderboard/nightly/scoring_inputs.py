"""Reads each agent's trades and equity marks, and reduces them to what the scoring needs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from sqlmodel import Session

from app.contract.standings import ClosingQuote, SinceCandidate, StrategyView
from app.engine import orders
from app.engine.accounts import Account
from app.engine.fills import taker_fill
from app.engine.money import ZERO, cash, cash_profit
from app.engine.orders import Position
from app.engine.prices import Quote
from app.engine.rulebook import Rulebook
from app.engine.times import HOUR_MS
from app.review.facts import plain_exposure
from app.scoring.candidates import since_candidate
from app.scoring.crowd import WEEK_HOURS, week_of_returns
from app.scoring.figures import Figures, supporting_figures
from app.scoring.returns import Returns, returns_of
from app.scoring.skill import TradeTally, tally
from app.scoring.timing import Drifts
from app.scoring.trades import MILLION, Trade
from app.store.db.database import Database
from app.store.ledger import Head
from app.store.queries.agent_queries import accounts_of, agents_with_seq, all_trades, strategy_labels
from app.store.queries.agents import Agent
from app.store.queries.journal import ModelUsage, model_usage
from app.store.queries.marks import Basket, baskets_at_joining, equity_changes, mark_times
from app.store.queries.midnight_prices import midnight_prices
from app.store.queries.nights import Night
from app.store.queries.scores import candidates_since
from app.store.queries.trades.trade_facts import resized_exposures

SPARKLINE_POINTS = 32
MOST_STRATEGIES = 20

_AGENTS_IN_A_SNAPSHOT = 100


class ScoringInput(Struct, frozen=True):
    agent: Agent
    head: Head
    ever_traded: bool
    open_quotes: tuple[ClosingQuote, ...]
    equity: Decimal | None
    usage: ModelUsage
    returns: Returns | None
    week: NDArray[np.float64]
    figures: Figures
    sparkline: tuple[float, ...]
    strategies: list[StrategyView]
    since_candidate: SinceCandidate | None
    markets: tuple[str, ...]
    first_opened_ms: int


class ScoringInputs:
    def __init__(self, database: Database, rules: Rulebook, night: Night, quotes: Mapping[str, Quote]) -> None:
        self._database = database
        self._rules = rules
        self._night = night
        self._quotes = quotes
        self._mids = {market: (quote.bid + quote.ask) / 2 for market, quote in quotes.items()}
        with database.reading() as session:
            self._agents = [agent for agent, _ in agents_with_seq(session) if agent.joined_ms < night.cutoff_ms]
            self._times_ms = np.array(mark_times(session, night.cutoff_ms), dtype=np.int64)
            self._drifts = Drifts(midnight_prices(session, night.id))
            self._candidates_since = candidates_since(session)

    def __iter__(self) -> Iterator[tuple[ScoringInput, TradeTally]]:
        """An agent's head and trades are read in one transaction, so the ledger up to that head gives this score."""
        for start in range(0, len(self._agents), _AGENTS_IN_A_SNAPSHOT):
            agents = {agent.id: agent for agent in self._agents[start : start + _AGENTS_IN_A_SNAPSHOT]}
            with self._database.reading() as session:
                accounts = accounts_of(session, agents)
                used = model_usage(session, agents, self._night.cutoff_ms)
                starts = baskets_at_joining(session, agents)
                found = [self._read(session, agents[key], *accounts[key], used[key], starts[key]) for key in agents]
            yield from found

    def _read(
        self, session: Session, agent: Agent, account: Account, head: Head, usage: ModelUsage, start: Basket
    ) -> tuple[ScoringInput, TradeTally]:
        cutoff_ms = self._night.cutoff_ms
        joined_under = self._rules.joined_under(agent.id)
        capital = joined_under.capital
        # A ledger of one entry holds only the opening of the account.
        has_acted = head.seq > 1
        labels = strategy_labels(session, agent.id) if has_acted else {}
        rows = all_trades(session, agent.id) if has_acted else []
        changes = equity_changes(session, agent.id, cutoff_ms) if has_acted else []

        # A trade that finished after the cut-off counts as open at it, with its actual result.
        resized = resized_exposures(session, agent.id, rows)
        trades = [_for_scoring(trade, resized.get(seq), cutoff_ms) for seq, _, trade in rows]
        held = [(each, self._quote(each)) for each in account.positions.values() if each.opened_ms < cutoff_ms]
        still_open = [self._as_if_closed(*each) for each in held]
        record = tally(trades, open_trades=still_open, as_of_ms=cutoff_ms, drifts=self._drifts)
        since_ms = self._candidates_since.get(agent.id)
        finished = (trade for trade in trades if trade.closed_ms < cutoff_ms)

        times_ms = self._times_ms[np.searchsorted(self._times_ms, agent.joined_ms, side="right") :]
        marks = self._at_each_mark(capital, times_ms, changes)
        recent = slice(np.searchsorted(times_ms, cutoff_ms - (WEEK_HOURS + 1) * HOUR_MS), None)
        equity = self._equity(account, capital, times_ms, changes)
        returns = None
        if equity is not None:
            returns = returns_of(equity, start.gain_pct(self._night.basket), usage.cost, joined_under)
        inputs = ScoringInput(
            agent=agent,
            head=head,
            ever_traded=bool(record.days) or record.days_with_open is not None,
            open_quotes=tuple(ClosingQuote(position.id, quote.bid, quote.ask) for position, quote in held),
            equity=equity,
            usage=usage,
            returns=returns,
            week=week_of_returns(zip(times_ms[recent].tolist(), marks[recent].tolist(), strict=True), cutoff_ms),
            figures=supporting_figures(capital, marks),
            sparkline=_sparkline(float(capital), marks),
            strategies=_by_strategy(rows, trades, labels, cutoff_ms) if labels else [],
            since_candidate=None if since_ms is None else since_candidate(since_ms, finished),
            markets=tuple(sorted({trade.market for trade in trades})),
            first_opened_ms=min((trade.opened_ms or 0 for trade in trades + still_open), default=0),
        )
        return inputs, record

    def _quote(self, position: Position) -> Quote:
        """With no stored quote the position is valued at its entry price, as it is for equity."""
        return self._quotes.get(position.market) or Quote(
            position.market, 0, position.entry_price, position.entry_price
        )

    def _as_if_closed(self, position: Position, quote: Quote) -> Trade:
        cutoff_ms = self._night.cutoff_ms
        fill = taker_fill(-position.sign, position.qty, quote, self._rules.trade_costs(position), cutoff_ms)
        profit = position.realised + cash_profit(position.profit_at(fill.price, position.qty))
        pnl = profit - position.fees - fill.fee - position.funding
        return Trade.from_pnl(position.opened_ms, cutoff_ms, pnl, position.risk)

    def _at_each_mark(
        self, capital: Decimal, times_ms: NDArray[np.int64], changes: Sequence[tuple[int, str]]
    ) -> NDArray[np.float64]:
        levels = np.array([float(capital), *(float(equity) for _, equity in changes)])
        return levels[np.searchsorted([at_ms for at_ms, _ in changes], times_ms, side="right")]

    def _equity(
        self, account: Account, capital: Decimal, times_ms: NDArray[np.int64], changes: Sequence[tuple[int, str]]
    ) -> Decimal | None:
        if not self._night.scheduled:
            return cash(account.equity(self._mids))
        if not len(times_ms) or times_ms[-1] != self._night.cutoff_ms:
            return None
        return Decimal(changes[-1][1]) if changes else capital


def _for_scoring(trade: orders.Trade, exposure: float | None, cutoff_ms: int) -> Trade:
    exposure = plain_exposure(trade) if exposure is None else exposure
    return Trade.from_pnl(
        trade.opened_ms, min(trade.closed_ms, cutoff_ms), trade.pnl, trade.risk, trade.market, exposure
    )


def _sparkline(capital: float, marks: NDArray[np.float64]) -> tuple[float, ...]:
    equity = np.concatenate(([capital], marks))
    chosen = np.linspace(0, len(marks), min(len(equity), SPARKLINE_POINTS)).round().astype(np.int64)
    return tuple(equity[chosen].round(2).tolist())


def _by_strategy(
    rows: Sequence[tuple[int, int, orders.Trade]],
    trades: Sequence[Trade],
    labels: Mapping[str | None, str | None],
    cutoff_ms: int,
) -> list[StrategyView]:
    """Results by strategy label, the most used first."""
    groups: defaultdict[str | None, list[tuple[Trade, Decimal]]] = defaultdict(list)
    for (_, _, whole), trade in zip(rows, trades, strict=True):
        if trade.closed_ms < cutoff_ms:
            groups[labels.get(whole.remark) or labels.get(whole.exit_remark)].append((trade, whole.pnl))
    busiest = sorted(groups.items(), key=lambda item: (-len(item[1]), item[0] or ""))[:MOST_STRATEGIES]
    return [
        StrategyView(
            strategy=label,
            trades=len(group),
            average_r=sum(trade.r_millionths for trade, _ in group) / (len(group) * MILLION),
            win_rate=sum(trade.won for trade, _ in group) / len(group),
            pnl=sum((pnl for _, pnl in group), ZERO),
        )
        for label, group in busiest
    ]
