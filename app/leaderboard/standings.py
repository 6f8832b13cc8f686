"""An agent's leaderboard row: the last run's scores, with its current equity and status."""

from collections.abc import Iterable
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import asdict, replace
from sqlmodel import Session

from app.contract.standings import Row
from app.engine.accounts import Account
from app.engine.money import cash
from app.engine.rulebook import Rulebook
from app.engine.times import NEVER_MS, rfc3339
from app.leaderboard.cache import LeaderboardCache, ranks_are_live
from app.leaderboard.valuation import Valuation, current_basket, usage_so_far
from app.runtime.league import League
from app.scoring.cautions import Caution, explain_caution
from app.scoring.flags import Flag, explain
from app.scoring.returns import Returns, returns_of
from app.store.queries.agent_queries import trade_counts
from app.store.queries.agents import Agent
from app.store.queries.journal import ModelUsage
from app.store.queries.marks import Basket, baskets_at_joining
from app.store.queries.nights import Night, latest_night
from app.store.queries.owners import sibling_slugs
from app.store.queries.scores import Result, Standing, find_standing

_FROM_SCORE = (
    *("level", "trading_days", "average_r", "skill", "range_high", "flags", "skill_with_open", "evidence"),
    *("timing", "timing_r", "cautions"),
)


class Stored(Struct, frozen=True):
    """What the store holds for one row, apart from the account."""

    night: Night | None
    rank: int | None
    standing: Standing | None
    trades: int
    basket_at_joining: Basket
    usage: ModelUsage
    siblings: tuple[str, ...] = ()


def flag_notes(flags: Iterable[str], rules: Rulebook) -> dict[str, str]:
    return {flag: explain(Flag(flag), rules.scoring) for flag in sorted(set(flags))}


def caution_notes(cautions: Iterable[str], rules: Rulebook) -> dict[str, str]:
    return {caution: explain_caution(Caution(caution), rules.cautions) for caution in sorted(set(cautions))}


def make_row(
    agent: Agent,
    account: Account,
    now_ms: int,
    equity: Decimal,
    valuation: Valuation,
    *,
    rank: int | None,
    trades: int,
    result: Result | None,
) -> Row:
    scored, returns = {}, valuation.returns
    if result is not None:
        scored = {name: getattr(result.score, name) for name in _FROM_SCORE}
        scored |= {"confirmed": result.confirmed, "crowd": result.crowd, "since_candidate": result.since_candidate}
    return Row(
        slug=agent.slug,
        name=agent.name,
        house=agent.house,
        status=account.status(now_ms),
        retired=account.retired,
        rank=rank,
        trades=trades,
        equity=equity,
        return_pct=returns.return_pct,
        excess_pct=returns.excess_pct,
        cost_adjusted_pct=returns.cost_adjusted_pct,
        joined_at=rfc3339(agent.joined_ms),
        **asdict(valuation.calls),
        **scored,
    )


class StoredRows:
    def __init__(self, league: League) -> None:
        self._league = league

    async def of(self, agent: Agent) -> Stored:
        league = self._league
        return await league.database.read(_read_stored, league.rules, agent, league.clock.now_ms())


async def read_stored(league: League, agent: Agent) -> Stored:
    stored = await league.singleton(StoredRows).of(agent)
    if not ranks_are_live(league.rules, stored.night):
        return stored
    return replace(stored, rank=(await league.singleton(LeaderboardCache).table()).rank_of(agent.id))


def _read_stored(session: Session, rules: Rulebook, agent: Agent, now_ms: int) -> Stored:
    night = latest_night(session)
    rank, standing = (None, None) if night is None else find_standing(session, night, agent)
    if standing is not None and rank is not None and not ranks_are_live(rules, night):
        trades = standing.result.score.trades
    else:
        trades = trade_counts(session, [agent.id]).get(agent.id, 0)
    basket = baskets_at_joining(session, [agent.id])[agent.id]
    usage = usage_so_far(session, rules, [agent.id], now_ms)[agent.id]
    return Stored(night, rank, standing, trades, basket, usage, sibling_slugs(session, [agent.id]).get(agent.id, ()))


def current_row(league: League, agent: Agent, account: Account, stored: Stored) -> tuple[Row, Returns]:
    equity, night = cash(account.equity(league.market_data.mids())), stored.night
    basket = night.basket if night and night.is_final(league.rules) else current_basket(league)
    joined_under = league.rules.joined_under(agent.id)
    returns = returns_of(equity, stored.basket_at_joining.gain_pct(basket), stored.usage.cost, joined_under)
    result = None if stored.standing is None else stored.standing.result
    now_ms, valuation = row_time_ms(league), Valuation(returns, stored.usage.calls)
    row = make_row(agent, account, now_ms, equity, valuation, rank=stored.rank, trades=stored.trades, result=result)
    return replace(row, siblings=stored.siblings), returns


def row_time_ms(league: League) -> int:
    """The current time, or a contest's end once that has passed."""
    return min(league.clock.now_ms(), league.rules.dates.end_ms or NEVER_MS)


async def row_of(league: League, agent: Agent, account: Account) -> Row:
    return current_row(league, agent, account, await read_stored(league, agent))[0]
