"""The notices in a trading command's reply: where it was accepted, but did not do all that it seemed to ask."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from app.contract.trading import TradingInput
from app.engine.commands import Amend, AmendOrder, Enter, Outcome, TradingCommand
from app.engine.fills import waiting_loss_and_value
from app.engine.money import plain
from app.engine.orders import Position
from app.engine.refusal import Code
from app.runtime.league import League


def surprises(league: League, given: TradingInput, command: TradingCommand, outcome: Outcome) -> Iterator[str]:
    """The first release accepted some fields that do nothing, so they get a notice where newer ones are refused."""
    if isinstance(command, Enter) and command.type == "market" and command.expires_in_ms is not None:
        yield "expires_in did nothing: a market entry does not wait. To limit how long a trade lasts, use max_hold."
    declared = command.max_risk if isinstance(command, (Enter, AmendOrder)) else None
    if declared is not None and declared < (risk := _risk(league, outcome)):
        yield f"max_risk did nothing: it only declares a larger risk, and this trade's is ${plain(risk)}."
    if outcome.cleared_nothing:
        yield "clear_target did nothing: the position had no target."
    if isinstance(command, Amend) and (position := outcome.position) is not None:
        yield from _of_a_plan(given, command, position)
        if position.is_due(league.clock.now_ms()):
            yield "max_hold counts from the first fill and has passed, so the position closes on the next quote."


def notices_of_left(codes: Sequence[Code]) -> Iterator[str]:
    """For what `close_all` could not end, by the code of each refusal."""
    if barred := codes.count(Code.NO_CYCLE_PRICE):
        yield f"{barred} cannot be closed at this cycle's price. To close one at the live price, amend max_hold to 1."
    if others := len(codes) - barred:
        yield f"{others} could not be ended. Call again, with a new client_order_id if any."


def _risk(league: League, outcome: Outcome) -> Decimal:
    if outcome.position is not None:
        return outcome.position.risk
    assert outcome.order is not None
    return waiting_loss_and_value(outcome.order, league.rules.costs(outcome.order.market))[0]


def _of_a_plan(given: TradingInput, command: Amend, position: Position) -> Iterator[str]:
    plan, trail = position.plan, position.plan.trail
    is_trailed = trail and trail.best and position.stop == trail.stop_at(trail.best, position.sign)
    if is_trailed and command.stop not in (None, position.stop):
        yield f"The trail holds the stop at {plain(position.stop)}, which is tighter than the one that you gave."
    for field, part, switch in (
        ("trail_pct", trail, "clear_trail"),
        ("breakeven_at", plan.breakeven_at, "clear_breakeven"),
        ("max_hold", plan.max_hold_ms, "clear_max_hold"),
    ):
        if part and field in given.model_fields_set and not getattr(given, field):
            yield f"{field} stays as it was, since 0 means not given. To remove it, send {switch}."
