"""An agent's row: last night's scores, with what has happened since."""

from collections.abc import Iterable
from decimal import Decimal

from msgspec import Struct
from sqlmodel import Session

from app.contract.standings import Row
from app.engine.accounts import Account
from app.engine.money import cash
from app.engine.rulebook import Rulebook
from app.engine.times import DAY_MS, rfc3339
from app.operations.league import League
from app.operations.symbols import Symbols
from app.scoring.flags import Flag, explain
from app.store.agents import Agent
from app.store.journal import model_costs
from app.store.marks import Basket, baskets_at_joining
from app.store.nights import Night, latest_night
from app.store.roll import trade_counts
from app.store.scores import Result, Standing, find_standing

_FROM_SCORE = ("level", "trading_days", "average_r", "skill", "range_high", "flags", "skill_with_open", "evidence")


class Returns(Struct, frozen=True):
    return_pct: float
    buy_and_hold_pct: float | None
    excess_pct: float | None
    cost_adjusted_pct: float | None


class Stored(Struct, frozen=True):
    """What the store holds for one row, apart from the account."""

    night: Night | None
    rank: int | None
    standing: Standing | None
    trades: int
    basket_at_joining: Basket
    model_cost: Decimal


def returns_of(equity: Decimal, buy_and_hold_pct: float | None, model_cost: Decimal, rules: Rulebook) -> Returns:
    return_pct = float((equity / rules.capital - 1) * 100)
    if buy_and_hold_pct is None:
        return Returns(return_pct, None, None, None)
    excess_pct = return_pct - buy_and_hold_pct
    return Returns(return_pct, buy_and_hold_pct, excess_pct, excess_pct - float(model_cost / rules.capital * 100))


def current_basket(league: League, *, fresh: bool = False) -> Basket:
    """From the first venue whose market is not stale. Failing that, and unless `fresh`, the last good price."""

    def mid(coin: str) -> Decimal | None:
        instruments = (league.part(Symbols).find(venue, coin) for venue in league.venues)
        markets = [status for each in instruments if each and (status := league.board.market(each.market))]
        usable = [status for status in markets if status.why_stale is None] or ([] if fresh else markets)
        return league.board.mids().get(usable[0].instrument.market) if usable else None

    return Basket(mid("BTC"), mid("ETH"))


def flag_notes(flags: Iterable[str], rules: Rulebook) -> dict[str, str]:
    return {flag: explain(Flag(flag), rules.scoring) for flag in sorted(set(flags))}


def make_row(
    agent: Agent,
    account: Account,
    now_ms: int,
    equity: Decimal,
    returns: Returns,
    *,
    rank: int | None,
    trades: int,
    result: Result | None,
) -> Row:
    scored = {}
    if result is not None:
        scored = {name: getattr(result.score, name) for name in _FROM_SCORE}
        scored |= {"confirmed": result.confirmed, "crowd": result.crowd}
    return Row(
        slug=agent.slug,
        name=agent.name,
        house=agent.house,
        status=account.status(now_ms),
        rank=rank,
        trades=trades,
        equity=equity,
        return_pct=returns.return_pct,
        excess_pct=returns.excess_pct,
        cost_adjusted_pct=returns.cost_adjusted_pct,
        joined_at=rfc3339(agent.joined_ms),
        **scored,
    )


def costs_so_far(session: Session, agents: list[int], now_ms: int) -> dict[int, Decimal]:
    # A decision is stamped by whichever process took it, whose clock may be a little ahead.
    return model_costs(session, agents, now_ms + DAY_MS)


def read_stored(session: Session, agent: Agent, now_ms: int) -> Stored:
    night = latest_night(session)
    rank, standing = (None, None) if night is None else find_standing(session, night, agent)
    if standing is not None and standing.result.score.skill is not None:
        trades = standing.result.score.trades
    else:
        trades = trade_counts(session, [agent.id]).get(agent.id, 0)
    basket = baskets_at_joining(session, [agent.id])[agent.id]
    return Stored(night, rank, standing, trades, basket, costs_so_far(session, [agent.id], now_ms)[agent.id])


def current_row(league: League, agent: Agent, account: Account, stored: Stored) -> tuple[Row, Returns]:
    equity = cash(account.equity(league.board.mids()))
    hold_pct = stored.basket_at_joining.gain_pct(current_basket(league))
    returns = returns_of(equity, hold_pct, stored.model_cost, league.rules)
    result = None if stored.standing is None else stored.standing.result
    now_ms = league.clock.now_ms()
    row = make_row(agent, account, now_ms, equity, returns, rank=stored.rank, trades=stored.trades, result=result)
    return row, returns


async def row_of(league: League, agent: Agent, account: Account) -> Row:
    stored = await league.database.read(read_stored, agent, league.clock.now_ms())
    return current_row(league, agent, account, stored)[0]
