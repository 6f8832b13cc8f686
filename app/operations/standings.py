"""Agents' rows on the leaderboard."""

from app.contract.standings import Row
from app.engine.accounts import Account
from app.engine.money import cash
from app.engine.times import rfc3339
from app.operations.league import League
from app.store.agents import Agent


async def row_of(league: League, agent: Agent, account: Account) -> Row:
    equity = cash(account.equity(league.board.mids()))
    return Row(
        slug=agent.slug,
        name=agent.name,
        house=agent.house,
        status=account.status(league.clock.now_ms()),
        equity=equity,
        return_pct=float((equity / league.rules.capital - 1) * 100),
        joined_at=rfc3339(agent.joined_ms),
    )
