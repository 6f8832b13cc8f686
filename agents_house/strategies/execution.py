"""Sends a vetted decision's orders through the public API."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from agents_house.strategies.actions import Action, Portfolio
from agents_house.strategies.requests import NO_PARTNER, Operation, request_for
from app.contract.alerts import AlertReply
from app.contract.journal import NoteReply
from app.contract.trading import LONGEST_WHY, CommandReply
from skill_league import AsyncClient
from skill_league.errors import LeagueError

_PRICED = ("place_order", "amend_order", "add_to_position", "close_position")


class Attempt(Struct, frozen=True):
    """One of `reply` and `error` is set."""

    action: Action
    reply: CommandReply | AlertReply | NoteReply | None = None
    error: LeagueError | None = None

    @property
    def remark(self) -> str | None:
        """Why it failed, or the league's notice, such as that one of its terms did nothing."""
        return str(self.error) if self.reply is None else self.reply.notice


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
    attempts: list[Attempt] = []
    sent: Counter[str] = Counter()
    for action in actions:
        if action.kind == "hold":
            continue
        name = f"{cycle_id}/{action.kind}/{action.market}"
        sent[name] += 1
        command_id = cycle_id and (name if sent[name] == 1 else f"{name}/{sent[name]}")
        try:
            request = request_for(_paired(action, attempts), portfolio)
            labels = _labels(request.operation, action, decision_id, snapshot_id, command_id)
            reply = await getattr(client, request.operation)(**request.fields, **labels)
            attempts.append(Attempt(action, reply=reply))
        except LeagueError as error:
            attempts.append(Attempt(action, error=error))
    return attempts


def _paired(action: Action, earlier: Sequence[Attempt]) -> Action:
    """An `oco` that is a market becomes the id of the entry that has just been placed there."""
    if not action.awaits_partner:
        return action
    for attempt in reversed(earlier):
        order = attempt.reply.order if isinstance(attempt.reply, CommandReply) else None
        if attempt.action.opens and attempt.action.market == action.oco and order and order.status == "waiting":
            return replace(action, oco=order.id)
    raise LeagueError(NO_PARTNER)


def _labels(
    operation: Operation, action: Action, decision_id: str | None, snapshot_id: str | None, command_id: str | None
) -> dict[str, Any]:
    if operation == "write_note":
        return {"idempotency_key": command_id}
    labels = {"client_order_id": command_id}
    if operation != "delete_alert":
        labels["why"] = action.reasoning and action.reasoning[:LONGEST_WHY]
    if not operation.endswith("alert"):
        labels |= {"strategy": action.strategy, "decision_id": decision_id}
    return labels | {"snapshot_id": snapshot_id} if operation in _PRICED else labels
