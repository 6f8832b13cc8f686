"""The whole leaderboard, kept in memory and brought up to date by reading only what has changed."""

import asyncio
import heapq
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from sqlmodel import Session

from app.concurrency import loop_time
from app.contract.standings import Sort
from app.engine.accounts import Account, Mids
from app.engine.money import cash
from app.engine.orders import Position
from app.engine.rulebook import Rulebook
from app.engine.times import NEVER_MS
from app.leaderboard.valuation import Valuation, current_basket, read_valuations
from app.runtime.league import League
from app.scoring.candidates import candidates_by_luck
from app.scoring.ranking import Entrant, rank, ranking_pct
from app.scoring.skill import Level
from app.store.db.batched_lookup import BatchedLookup
from app.store.queries.agent_queries import accounts_of, agents_with_seq, trade_counts
from app.store.queries.agents import Agent
from app.store.queries.marks import Basket
from app.store.queries.nights import Night, latest_night
from app.store.queries.scores import Result, Summary, summaries

# Up to this many agents, every request sees what was committed before it.
ALWAYS_FRESH_AGENTS = 500
# With more agents, a new scoring run still shows at once, and any other change within this time.
LONGEST_REUSE_S = 3
LATEST_OPENINGS = 6

_AGENTS_IN_A_QUERY = 1000


class Contender(Struct, frozen=True, gc=False):
    agent: Agent
    account: Account
    equity: Decimal
    rank: int | None
    trades: int
    summary: Summary | None
    # Set when ranking by return, so that a page shows exactly the figures that it was ordered by.
    valuation: Valuation | None = None


def ranks_are_live(rules: Rulebook, night: Night | None) -> bool:
    """Whether ranks follow live prices: when ranking by return, until a contest's result is final."""
    return rules.ranking.figure != "skill" and not (night is not None and night.is_final(rules))


def _scored(figure: Callable[[Result], float | None]) -> Callable[[Contender], float | None]:
    return lambda each: None if each.summary is None else figure(each.summary.result)


_SORT_VALUES: dict[Sort, Callable[[Contender], Any]] = {
    "rank": lambda each: each.rank,
    "return": lambda each: each.equity,
    "trades": lambda each: each.trades,
    "skill": _scored(lambda result: result.score.skill),
    "timing": _scored(lambda result: result.score.timing),
    "average_r": _scored(lambda result: result.score.average_r),
    "evidence": _scored(lambda result: result.score.evidence),
    "crowd": _scored(lambda result: result.crowd),
    "joined": lambda each: each.agent.joined_ms,
    "name": lambda each: each.agent.name.casefold(),
}
LOWEST_FIRST: frozenset[Sort] = frozenset({"rank", "name"})


class LeaderboardTable:
    """Every listed agent at one moment: the ranked, and then the unranked ("sampling")."""

    def __init__(self, night: Night | None, ranked: list[Contender], sampling: list[Contender]) -> None:
        self.night = night
        self.size = len(ranked) + len(sampling)
        self.made_s = loop_time()
        self._contenders = ranked + sampling
        self._orders: dict[tuple[Sort, bool], list[Contender]] = {("rank", False): self._contenders}
        self._candidates: tuple[int, float] | None = None

    def in_order(self, sort: Sort, *, reverse: bool = False) -> list[Contender]:
        """Agents that lack the figure come last in either direction, and equals stay in order of rank."""
        if (sort, reverse) not in self._orders:
            value = _SORT_VALUES[sort]
            known = [each for each in self._contenders if value(each) is not None]
            known.sort(key=value, reverse=(sort in LOWEST_FIRST) == reverse)
            self._orders[sort, reverse] = known + [each for each in self._contenders if value(each) is None]
        return self._orders[sort, reverse]

    def rank_of(self, agent: int) -> int | None:
        return self._ranks.get(agent)

    def candidates(self, rules: Rulebook) -> tuple[int, float]:
        """How many listed agents are Candidates, and how many luck alone would give."""
        if self._candidates is None:
            scores = [each.summary.result.score for each in self._contenders if each.summary is not None]
            actual = sum(score.level == Level.CANDIDATE for score in scores)
            self._candidates = actual, candidates_by_luck(scores, rules.scoring)
        return self._candidates

    @cached_property
    def latest_openings(self) -> list[tuple[Agent, Position]]:
        """The open positions that were opened last, newest first."""
        held = ((each.agent, position) for each in self._contenders for position in each.account.positions.values())
        return heapq.nlargest(LATEST_OPENINGS, held, key=lambda pair: pair[1].opened_ms)

    @cached_property
    def _ranks(self) -> dict[int, int | None]:
        return {each.agent.id: each.rank for each in self._contenders}


class LeaderboardCache:
    def __init__(self, league: League) -> None:
        self._league = league
        self._table: LeaderboardTable | None = None
        self._nights: BatchedLookup[None, Night] = BatchedLookup(league.database.read, _latest_night)
        # One refresh runs at a time, and requests that arrive together share it.
        self._refreshes: BatchedLookup[None, LeaderboardTable] = BatchedLookup(league.database.read, self._refresh)
        self._mids: Mids = {}
        self._basket = Basket()
        self._night: Night | None = None
        self._summaries: dict[int, tuple[int | None, Summary]] = {}
        self._accounts: dict[int, Account] = {}
        self._trades: dict[int, int] = {}
        self._renewal: asyncio.Future[LeaderboardTable | None] | None = None

    async def table(self) -> LeaderboardTable:
        if self._table is not None and self._table.size > ALWAYS_FRESH_AGENTS:
            night = await self._nights.get(None)
            if self._table.night == night and loop_time() - self._table.made_s < LONGEST_REUSE_S:
                return self._table
            if self._renewal is None or self._renewal.done():
                self._renewal = self._ask()
            renewed = await asyncio.shield(self._renewal)
            if renewed is not None and renewed.night == night:
                return renewed
        table = await self._ask()
        assert table is not None
        return table

    def _ask(self) -> asyncio.Future[LeaderboardTable | None]:
        # Copied here, because the feeds change the mids while the refresh runs in a thread.
        self._mids, self._basket = dict(self._league.market_data.mids()), current_basket(self._league)
        return self._refreshes.get(None)

    def _refresh(self, session: Session, _: Collection[None]) -> dict[None, LeaderboardTable]:
        seqs, night = agents_with_seq(session), latest_night(session)
        if night is not None and night != self._night:
            fresh: dict[int, tuple[int | None, Summary]] = {}
            for agents in _batches([agent.id for agent, _ in seqs]):
                fresh |= summaries(session, night, agents)
            self._night, self._summaries, self._accounts = night, fresh, {}
        known = self._accounts
        for agents in _batches(
            [agent.id for agent, seq in seqs if agent.id not in known or known[agent.id].seq != seq]
        ):
            self._trades |= trade_counts(session, [agent for agent in agents if self._place(agent) is None])
            known |= {agent: account for agent, (account, _) in accounts_of(session, agents).items()}
        listed = [agent for agent, _ in seqs if not agent.delisted]
        is_live = ranks_are_live(self._league.rules, self._night)
        self._table = self._rank_now(session, listed) if is_live else self._arrange(listed)
        return {None: self._table}

    def _arrange(self, listed: list[Agent]) -> LeaderboardTable:
        placed = sorted((place, agent) for agent in listed if (place := self._place(agent.id)) is not None)
        ranked = [self._contender(agent, place) for place, (_, agent) in enumerate(placed, 1)]
        sampling = [self._contender(agent, None) for agent in listed if self._place(agent.id) is None]
        return LeaderboardTable(self._night, ranked, self._best_first(sampling))

    def _rank_now(self, session: Session, listed: list[Agent]) -> LeaderboardTable:
        rules, now_ms = self._league.rules, self._league.clock.now_ms()
        contenders = {agent.id: self._contender(agent, None) for agent in listed}
        entrants = []
        for agents in _batches(list(contenders)):
            equities = {agent: contenders[agent].equity for agent in agents}
            for agent, valuation in read_valuations(session, rules, equities, self._basket, now_ms).items():
                each = contenders[agent] = replace(contenders[agent], valuation=valuation)
                never_played = valuation.calls.never_answered and not (each.trades or each.account.positions)
                entrants.append(Entrant(agent, each.agent.joined_ms, None, valuation.returns, never_played))
        order = rank(entrants, rules, min(now_ms, rules.dates.end_ms or NEVER_MS))
        ranked = [replace(contenders.pop(agent), rank=place) for place, agent in enumerate(order, 1)]
        return LeaderboardTable(self._night, ranked, self._best_first(contenders.values()))

    def _best_first(self, unranked: Iterable[Contender]) -> list[Contender]:
        """Sorts by the ranking figure where that is known already, and otherwise by return."""

        def order(each: Contender) -> tuple[bool, float, Decimal, int]:
            figure = each.valuation and ranking_pct(each.valuation.returns, self._league.rules)
            return figure is None, -(figure or 0), -each.equity, each.agent.joined_ms

        return sorted(unranked, key=order)

    def _place(self, agent: int) -> int | None:
        if ranks_are_live(self._league.rules, self._night):
            return None
        return self._summaries.get(agent, (None, None))[0]

    def _contender(self, agent: Agent, rank: int | None) -> Contender:
        account, (_, summary) = self._accounts[agent.id], self._summaries.get(agent.id, (None, None))
        trades = summary.result.score.trades if rank and summary else self._trades.get(agent.id, 0)
        equity = cash(account.equity(self._mids)) if account.positions else account.balance
        return Contender(agent, account, equity, rank, trades, summary)


def _latest_night(session: Session, _: Collection[None]) -> dict[None, Night]:
    night = latest_night(session)
    return {} if night is None else {None: night}


def _batches(agents: Sequence[int]) -> Iterator[Sequence[int]]:
    return (agents[start : start + _AGENTS_IN_A_QUERY] for start in range(0, len(agents), _AGENTS_IN_A_QUERY))
