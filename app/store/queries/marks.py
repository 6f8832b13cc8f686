"""Equity marks. An agent has one at each mark time after it joined, and a row only where its equity changed."""

from collections.abc import Collection, Mapping
from decimal import Decimal
from functools import cache
from typing import Any, Self

from msgspec import Struct
from sqlalchemy import BindParameter, Executable, ScalarSelect, bindparam, literal
from sqlmodel import Session, col, func, select

from app.engine.accounts import Account, Mids
from app.engine.money import cash, plain
from app.engine.rulebook import Rulebook
from app.engine.times import DAY_MS, floor_ms
from app.scoring.figures import buy_and_hold
from app.store.db.bulk import insert_rows
from app.store.queries.agents import Agent
from app.store.tables import Int64
from app.store.tables.agents import AgentRow
from app.store.tables.scores import MarkRow, MarkTimeRow

# With more marks than this (three weeks at one every 3 minutes), a chart samples by time instead of counting.
_MOST_MARKS_COUNTED = 10_000


class Basket(Struct, frozen=True, gc=False):
    """The BTC and ETH prices behind the buy-and-hold benchmark, where they are known."""

    btc: Decimal | None = None
    eth: Decimal | None = None

    @classmethod
    def of(cls, btc: str | None, eth: str | None) -> Self:
        return cls(None if btc is None else Decimal(btc), None if eth is None else Decimal(eth))

    def as_text(self) -> tuple[str | None, str | None]:
        """The two columns that `of` reads."""
        return None if self.btc is None else plain(self.btc), None if self.eth is None else plain(self.eth)

    def gain_pct(self, now: "Basket") -> float | None:
        return buy_and_hold([(self.btc, now.btc), (self.eth, now.eth)])


class Mark(Struct, frozen=True, gc=False):
    at_ms: int
    equity: Decimal
    buy_and_hold_pct: float | None


def mark_time(now_ms: int, rules: Rulebook) -> int:
    """The latest scheduled mark time. Intervals count from midnight, and a contest's start is a mark time too."""
    midnight_ms, start_ms = floor_ms(now_ms, DAY_MS), rules.dates.start_ms or 0
    due_ms = midnight_ms + floor_ms(now_ms - midnight_ms, rules.scoring.mark_interval_ms)
    return start_ms if due_ms < start_ms <= now_ms else due_ms


# Writing


def write_marks(
    session: Session, rules: Rulebook, at_ms: int, accounts: Collection[Account], mids: Mids, basket: Basket
) -> None:
    """Writes a mark in one transaction, which suits only a small league. Write marks oldest first."""
    write_equities(session, at_ms, changed_equities(session, rules, at_ms, accounts, mids))
    finish_mark(session, at_ms, basket)


def changed_equities(
    session: Session, rules: Rulebook, at_ms: int, accounts: Collection[Account], mids: Mids
) -> dict[int, Decimal]:
    equities = {account.id: cash(account.equity(mids)) for account in accounts}
    query = select(AgentRow.id, _equity_at(AgentRow.id, at_ms))
    query = query.where(col(AgentRow.id).in_(equities), AgentRow.joined_ms < at_ms)
    return {
        agent: equities[agent]
        for agent, last in session.exec(query)
        if agent is not None and equities[agent] != Decimal(last or rules.joined_under(agent).capital)
    }


def write_equities(session: Session, at_ms: int, equities: Mapping[int, Decimal]) -> None:
    insert_rows(session, MarkRow, [(agent, at_ms, equity) for agent, equity in equities.items()], replacing=("equity",))


def finish_mark(session: Session, at_ms: int, basket: Basket) -> None:
    """Makes the mark visible to readers, so that its equities can be written in batches before this."""
    insert_rows(session, MarkTimeRow, [(at_ms, basket.btc, basket.eth)], replacing=("btc", "eth"))


def write_whole_marks(session: Session, agent: int, marks: Collection[tuple[int, Decimal, Basket]]) -> None:
    """For a league of one agent: each time, with the equity and the basket then."""
    insert_rows(session, MarkRow, [(agent, at_ms, equity) for at_ms, equity, _ in marks], replacing=("equity",))
    times = [(at_ms, basket.btc, basket.eth) for at_ms, _, basket in marks]
    insert_rows(session, MarkTimeRow, times, replacing=("btc", "eth"))


# Reading


def last_mark_ms(session: Session) -> int:
    return session.exec(select(func.max(MarkTimeRow.at_ms))).one() or 0


def mark_times(session: Session, until_ms: int) -> list[int]:
    query = select(MarkTimeRow.at_ms).where(MarkTimeRow.at_ms <= until_ms)
    return list(session.exec(query.order_by(col(MarkTimeRow.at_ms))))


def basket_at(session: Session, at_ms: int) -> Basket:
    row = session.get(MarkTimeRow, at_ms)
    return Basket() if row is None else Basket.of(row.btc, row.eth)


def equity_changes(session: Session, agent: int, until_ms: int) -> list[tuple[int, str]]:
    query = select(MarkRow.at_ms, MarkRow.equity).where(MarkRow.agent_id == agent, MarkRow.at_ms <= until_ms)
    return list(session.exec(query.order_by(col(MarkRow.at_ms))))


def baskets_at_joining(session: Session, agents: Collection[int]) -> dict[int, Basket]:
    """The benchmark's starting prices. One that was unknown at joining comes from the first mark that has it."""
    rows = session.connection().execute(_baskets_query(), {"agents": list(agents)})
    return {agent: Basket.of(btc, eth) for agent, btc, eth in rows}


def marks_after(session: Session, rules: Rulebook, agent: Agent, after_ms: int, limit: int) -> list[Mark]:
    """Oldest first. Continue after the last one's `at_ms`."""
    return _marks(session, rules, agent, _marks_query(MarkTimeRow.at_ms > after_ms), most=limit)


def thinned_marks(session: Session, rules: Rulebook, agent: Agent, most: int) -> list[Mark]:
    """At most `most` marks, evenly spread and ending with the latest. The cost does not grow with trades."""
    last_ms = last_mark_ms(session)
    if (span_ms := last_ms - agent.joined_ms) > _MOST_MARKS_COUNTED * rules.scoring.mark_interval_ms:
        return _marks(session, rules, agent, _spread_by_time(), most=most, last_ms=last_ms, span_ms=span_ms)
    count = session.exec(select(func.count()).where(MarkTimeRow.at_ms > agent.joined_ms)).one()
    return _marks(session, rules, agent, _spread_by_count(), most=most, step=max(1, -(-count // most)))


def _marks(session: Session, rules: Rulebook, agent: Agent, query: Executable, **figures: int) -> list[Mark]:
    start, capital = baskets_at_joining(session, [agent.id])[agent.id], rules.joined_under(agent.id).capital
    rows = session.connection().execute(query, {"agent": agent.id, "joined_ms": agent.joined_ms, **figures}).all()
    return [
        Mark(at_ms, Decimal(equity or capital), start.gain_pct(Basket.of(btc, eth))) for at_ms, equity, btc, eth in rows
    ]


# Building one of these queries costs more than running it, so each is built once.


@cache
def _baskets_query() -> Executable:
    def first(at_joining: Any, marked: Any) -> Any:
        later = select(marked).where(MarkTimeRow.at_ms >= AgentRow.joined_ms, marked.is_not(None))
        return func.coalesce(at_joining, later.order_by(col(MarkTimeRow.at_ms)).limit(1).scalar_subquery())

    btc, eth = first(AgentRow.btc_at_joining, MarkTimeRow.btc), first(AgentRow.eth_at_joining, MarkTimeRow.eth)
    return select(col(AgentRow.id), btc, eth).where(col(AgentRow.id).in_(bindparam("agents", expanding=True)))


@cache
def _spread_by_time() -> Executable:
    """The latest mark up to each of `most` times, because any mark may be missing."""
    steps = select(literal(0, Int64).label("step")).cte("steps", recursive=True)
    steps = steps.union_all(select(steps.c.step + 1).where(steps.c.step + 1 < _figure("most")))
    due_ms = _figure("last_ms") - _figure("span_ms") * steps.c.step // _figure("most")
    latest = select(func.max(MarkTimeRow.at_ms)).where(col(MarkTimeRow.at_ms) <= due_ms).correlate(steps)
    return _marks_query(col(MarkTimeRow.at_ms).in_(select(latest.scalar_subquery()).select_from(steps)))


@cache
def _spread_by_count() -> Executable:
    times = select(MarkTimeRow.at_ms, func.row_number().over(order_by=col(MarkTimeRow.at_ms).desc()).label("age"))
    mine = times.where(col(MarkTimeRow.at_ms) > _figure("joined_ms")).subquery()
    return _marks_query(col(MarkTimeRow.at_ms).in_(select(mine.c.at_ms).where((mine.c.age - 1) % _figure("step") == 0)))


def _marks_query(condition: Any) -> Executable:
    query = select(MarkTimeRow.at_ms, _equity_at(_figure("agent"), MarkTimeRow.at_ms), MarkTimeRow.btc, MarkTimeRow.eth)
    query = query.where(col(MarkTimeRow.at_ms) > _figure("joined_ms"), condition)
    return query.order_by(col(MarkTimeRow.at_ms)).limit(_figure("most"))


def _figure(name: str) -> BindParameter[int]:
    return bindparam(name, type_=Int64)


def _equity_at(agent: Any, at_ms: Any) -> ScalarSelect[str]:
    """The agent's equity at that time, or null if it is still the starting capital."""
    earlier = select(MarkRow.equity).where(MarkRow.agent_id == agent, MarkRow.at_ms <= at_ms)
    return earlier.order_by(col(MarkRow.at_ms).desc()).limit(1).scalar_subquery()
