"""The terms of an accepted command that did nothing. The first release took some of them, so they are not refused."""

from collections.abc import Iterator
from decimal import Decimal

from app.engine.commands import Amend, AmendOrder, Enter, Outcome, TradingCommand
from app.engine.fills import waiting_loss_and_value
from app.engine.money import plain
from app.engine.orders import Position
from app.engine.rulebook import Rulebook


def unused_terms(rules: Rulebook, command: TradingCommand, outcome: Outcome) -> Iterator[str]:
    """A sentence for each."""
    if isinstance(command, Enter) and command.type == "market" and command.expires_in_ms is not None:
        yield "expires_in did nothing: a market entry does not wait. To limit how long a trade lasts, use max_hold."
    declared = command.max_risk if isinstance(command, (Enter, AmendOrder)) else None
    if declared is not None and declared < (risk := _risk(rules, outcome)):
        yield f"max_risk did nothing: it only declares a larger risk, and this trade's is ${plain(risk)}."
    if outcome.cleared_nothing:
        yield "clear_target did nothing: the position had no target."
    asked, position = command.stop if isinstance(command, Amend) else None, outcome.position
    if position is not None and asked not in (None, position.stop) and _is_trailed(position):
        yield f"The trail holds the stop at {plain(position.stop)}, which is tighter than the one that you gave."


def _risk(rules: Rulebook, outcome: Outcome) -> Decimal:
    if outcome.position is not None:
        return outcome.position.risk
    assert outcome.order is not None
    return waiting_loss_and_value(outcome.order, rules.costs(outcome.order.market))[0]


def _is_trailed(position: Position) -> bool:
    trail = position.plan.trail
    return trail is not None and trail.best is not None and position.stop == trail.stop_at(trail.best, position.sign)
