"""Changes a waiting order, by checking it as a new one that keeps its id."""

from app.engine.commands import Add, AmendOrder, Enter, PlanTerms
from app.engine.execution import adds, entries
from app.engine.execution.planning import check_one_kind_of_target, restated
from app.engine.markets import Market
from app.engine.orders import EntryType, Order
from app.engine.prices import Quote
from app.engine.refusal import invalid
from app.engine.transaction import AccountTransaction


def amend_order(txn: AccountTransaction, command: AmendOrder, market: Market, quote: Quote) -> Order:
    old = txn.account.orders[command.order_id]
    if old.intent == "add":
        return adds.add(txn, _as_add(command, old), market, quote, old)
    return entries.enter(txn, _as_entry(command, old), market, quote, old)


def _as_entry(command: AmendOrder, old: Order) -> Enter:
    terms = command.plan or PlanTerms()
    check_one_kind_of_target(command.target, terms, clears=command.clear_target)
    if command.clear_target and old.target is None:
        raise invalid("clear_target", "There is no target to clear.", "Leave out clear_target.")
    is_replaced = command.target is not None or command.clear_target
    terms = restated(old.plan.but(targets=()) if is_replaced else old.plan, terms)
    return Enter(
        old.market,
        old.side,
        command.size or old.qty,
        command.stop or (old.stop if command.stop_pct is None else None),
        command.unit,
        _type(command, old),
        command.price or old.price,
        command.target if is_replaced or terms.targets else old.target,
        command.max_risk or old.max_risk,
        command.expires_in_ms,
        command.stop_pct,
        terms,
        remark=command.remark,
    )


def _as_add(command: AmendOrder, old: Order) -> Add:
    assert old.position_id is not None
    of_a_trade = {name: getattr(command, name) for name in ("target", "clear_target", "max_risk", "stop_pct")}
    if command.plan is not None:
        of_a_trade |= {name.removesuffix("_ms"): getattr(command.plan, name) for name in PlanTerms.__struct_fields__}
    if (field := next((name for name, value in of_a_trade.items() if value), None)) is not None:
        raise invalid(field, f"{old.id} is an add, which has no {field}.", f"Amend position {old.position_id} instead.")
    return Add(
        old.position_id,
        command.size or old.qty,
        command.unit,
        command.stop,
        _type(command, old),
        command.price or old.price,
        command.expires_in_ms,
        remark=command.remark,
    )


def _type(command: AmendOrder, old: Order) -> EntryType:
    return command.type or ("limit" if old.type == "limit" else "breakout")
