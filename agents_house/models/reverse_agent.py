"""The agent that takes the other side of a model's trades."""

import asyncio
from pathlib import Path

from msgspec.structs import replace

from agents_house.cycle import Cycle
from agents_house.models.acting import Actor, awake_account
from agents_house.models.agent import ModelAgent
from agents_house.models.decisions import Decision
from agents_house.models.records import Recorder, hold_record
from agents_house.strategies.actions import Action, Portfolio, reverse
from skill_league import AsyncClient

_OTHER_SIDE = {"long": "short", "short": "long"}


class ReverseAgent:
    """Takes the other side of each entry order in another agent's reply, and calls no model itself."""

    def __init__(self, name: str, original: ModelAgent, client: AsyncClient, folder: Path) -> None:
        self._original, self._client = original, client
        self.recorder = Recorder(name, client, folder)
        self._actor = Actor(client, self.recorder, original.entry.guardrails)

    async def take_turn(self, cycle: Cycle) -> None:
        await self.recorder.catch_up()
        turn = self._original.turn(cycle)
        if not await asyncio.shield(turn.is_due):
            return
        ours = Portfolio.of(await awake_account(self._client))
        record = hold_record(cycle, "reverse", f"{self._original.entry.name} made no decision to reverse.")
        await self.recorder.begin(record)
        if (answer := await asyncio.shield(turn.answer)) is None:
            await self.recorder.add(record)
            return
        steps = [step for step in answer.decision.steps if _is_trading(step.action)]
        entry_prices = {order.market: order.price for order in ours.waiting}
        entry_prices |= {market: held.entry_price for market, held in ours.held.items()}
        actions = [_with_our_orders(step.action, answer.portfolio, ours) for step in steps]
        steps = [
            replace(step, action=action, presumes=step.presumes and _OTHER_SIDE[step.presumes])
            for step, action in zip(steps, reverse(actions, answer.prices, entry_prices), strict=True)
        ]
        why = f"The reverse of {self._original.entry.name}, which says: {answer.decision.reasoning or ''}".strip()
        await self._actor.act(cycle, Decision(steps, why, answer.decision.causes), answer.prices, record)


def _is_trading(action: Action) -> bool:
    """Alerts and notes are for a model that reads them."""
    return action.kind not in ("alert", "note") and not action.deletes_alert


def _with_our_orders(action: Action, theirs: Portfolio, ours: Portfolio) -> Action:
    """The id of each of the original's orders becomes that of the order which mirrors it."""
    mirrors = {
        order.id: min(opposite, key=lambda each: abs(each.price - order.price))
        for order in theirs.waiting
        if (opposite := [each for each in ours.waiting if each.market == order.market and each.side != order.side])
    }
    if action.oco in mirrors:
        action = replace(action, oco=mirrors[action.oco].id)
    if action.order_id in mirrors:
        action = replace(action, order_id=mirrors[action.order_id].id, market=mirrors[action.order_id].market)
    return action
