"""Sends a vetted decision's orders through the public API."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from agents_house.strategies.actions import Action, Portfolio
from app.contract.trading import LONGEST_WHY, CommandReply
from app.engine.money import cash
from app.engine.prices import split_market
from skill_league import AsyncClient
from skill_league.errors import LeagueError


class Attempt(Struct, frozen=True):
    """One of `reply` and `error` is set."""

    action: Action
    reply: CommandReply | None = None
    error: LeagueError | None = None


async def carry_out(
    client: AsyncClient,
    actions: Iterable[Action],
    portfolio: Portfolio,
    *,
    decision_id: str | None = None,
    cycle_id: str | None = None,
    snapshot_id: str | None = None,
) -> list[Attempt]:
    """Sends each action but the holds, in order. One that fails does not stop the rest.

    With a `cycle_id`, an agent that is restarted within the cycle cannot do the same thing twice. With a `snapshot_id`,
    a contest fills at that snapshot's prices or not at all.
    """
    attempts = []
    for action in actions:
        if action.kind != "hold":
            labels = {
                "why": action.reasoning and action.reasoning[:LONGEST_WHY],
                "strategy": action.strategy,
                "decision_id": decision_id,
                "snapshot_id": snapshot_id,
                "client_order_id": cycle_id and f"{cycle_id}/{action.kind}/{action.market}",
            }
            try:
                attempts.append(Attempt(action, reply=await _send(client, action, portfolio, labels)))
            except LeagueError as error:
                attempts.append(Attempt(action, error=error))
    return attempts


async def _send(client: AsyncClient, action: Action, portfolio: Portfolio, labels: dict[str, Any]) -> CommandReply:
    if action.kind == "close":
        return await client.close_position(portfolio.held[action.market].id, **labels)
    assert action.size is not None
    if action.kind == "add":
        notional = cash(action.size * portfolio.equity)
        position_id = portfolio.held[action.market].id
        return await client.add_to_position(position_id, notional=notional, stop=action.stop, **labels)
    assert action.stop is not None
    venue, symbol = split_market(action.market)
    return await client.place_order(
        symbol,
        "buy" if action.kind == "open_long" else "sell",
        venue=venue,
        equity_pct=action.size * 100,
        stop=action.stop,
        target=action.target,
        **labels,
    )
