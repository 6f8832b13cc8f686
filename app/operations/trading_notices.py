"""The notices in a trading command's reply: where it was accepted, but did not do all that it seemed to ask."""

from collections.abc import Iterator, Sequence

from app.contract.trading import TradingInput
from app.contract.unused_terms import unused_terms
from app.engine.commands import Amend, Outcome, TradingCommand
from app.engine.plans import Plan
from app.engine.refusal import Code
from app.runtime.league import League


def surprises(league: League, given: TradingInput, command: TradingCommand, outcome: Outcome) -> Iterator[str]:
    yield from unused_terms(league.rules, command, outcome)
    if isinstance(command, Amend) and (position := outcome.position) is not None:
        yield from _parts_not_removed(given, position.plan)
        if position.is_due(league.clock.now_ms()):
            yield "max_hold counts from the first fill and has passed, so the position closes on the next quote."


def notices_of_left(codes: Sequence[Code]) -> Iterator[str]:
    """For what `close_all` could not end, by the code of each refusal."""
    if barred := codes.count(Code.NO_CYCLE_PRICE):
        yield f"{barred} cannot be closed at this cycle's price. To close one at the live price, amend max_hold to 1."
    if others := len(codes) - barred:
        yield f"{others} could not be ended. Call again, with a new client_order_id if any."


def _parts_not_removed(given: TradingInput, plan: Plan) -> Iterator[str]:
    for field, part, switch in (
        ("trail_pct", plan.trail, "clear_trail"),
        ("breakeven_at", plan.breakeven_at, "clear_breakeven"),
        ("max_hold", plan.max_hold_ms, "clear_max_hold"),
    ):
        if part and field in given.model_fields_set and not getattr(given, field):
            yield f"{field} stays as it was, since 0 means not given. To remove it, send {switch}."
