"""Applies a price update to one account: its waiting orders, then its exits, its moving stop and its alerts."""

from decimal import Decimal

from msgspec.structs import replace

from app.engine import events
from app.engine.accounts import Account
from app.engine.execution import adds, entries
from app.engine.fills import taker_fill
from app.engine.markets import Market
from app.engine.orders import Fill, Order
from app.engine.rulebook import Costs
from app.engine.transaction import AccountTransaction
from app.engine.triggers.exits import next_exit
from app.engine.triggers.updates import PriceUpdate


def react(txn: AccountTransaction, market: Market, update: PriceUpdate) -> None:
    """Where a bar does not show which price came first, the account gets the worse case."""
    if _needs_its_open(txn.account, market.key, update) and (opening := update.opening()):
        _fill(txn, market, opening)
    _fill(txn, market, update)
    txn.follow(market, update)
    fire_alerts(txn, market, update)


def trigger_orders(txn: AccountTransaction, market: Market, update: PriceUpdate) -> Order | None:
    """Fills or cancels the waiting orders that the update reaches. Returns the last one that filled."""
    filled = None
    for order in sorted(txn.account.orders_in(market.key), key=_nearest_first):
        if order.id not in txn.account.orders:
            continue
        if order.expires_ms is not None and order.expires_ms <= update.start_ms:
            txn.cancel(order, "expired", order.expires_ms)
        elif (fill := _fill_of(txn, order, update)) is None:
            continue
        elif update.recovered:
            txn.cancel(order, "feed_gap", update.at_ms)
        elif order.intent == "add":
            filled = adds.trigger(txn, order, market, fill) or filled
        elif not _yields_to_its_pair(txn, order, fill, update):
            filled = entries.trigger(txn, order, market, fill) or filled
    return filled


def fire_alerts(txn: AccountTransaction, market: Market, update: PriceUpdate) -> None:
    for alert in txn.account.alerts.values():
        if alert.market == market.key and alert.set_ms <= update.at_ms and (seen := update.seen_from(alert.set_ms)):
            price = seen.furthest_mid(alert.sign)
            if price is not None and (price - alert.price) * alert.sign >= 0:
                txn.emit(events.AlertTriggered(alert, price, update.recovered), update.at_ms, market.key)


def _fill(txn: AccountTransaction, market: Market, update: PriceUpdate) -> None:
    filled = trigger_orders(txn, market, update) if txn.account.orders else None
    while (position := txn.account.positions.get(market.key)) is not None:
        # An entry's stop has stood since the order was placed, so the whole of its bar can reach it.
        tested = replace(position, stop_set_ms=filled.placed_ms) if filled and filled.intent == "entry" else position
        leaving = next_exit(tested, update, market.trade_costs(position), has_grown=filled is not None)
        if leaving is None:
            return
        txn.fill_exit(position, *leaving)


def _needs_its_open(account: Account, market: str, update: PriceUpdate) -> bool:
    """A bar's open is known to come first. That matters where orders compete, or an exit is due at the open."""
    if not update.is_bar:
        return False
    if (position := account.positions.get(market)) is None:
        return len(account.orders_in(market)) > 1
    return position.passed is not None or position.is_due(update.start_ms) or bool(account.orders_in(market))


def _nearest_first(order: Order) -> tuple[str, Decimal]:
    assert order.price is not None
    return order.type, order.price * (-order.sign if order.type == "limit" else order.sign)


def _costs(txn: AccountTransaction, order: Order) -> Costs:
    market = txn.markets[order.market]
    return market.trade_costs(txn.account.positions[order.market]) if order.intent == "add" else market.costs


def _fill_of(txn: AccountTransaction, order: Order, update: PriceUpdate) -> Fill | None:
    assert order.price is not None
    if (seen := update.seen_from(order.placed_ms)) is None:
        return None
    if order.intent == "add" and not txn.account.positions[order.market].can_reach(order.price):
        return None
    if order.type == "limit":
        return seen.limit_fill(order.sign, order.price, order.qty, _costs(txn, order))
    quote = seen.stop_quote(order.sign, order.price)
    return None if quote is None else taker_fill(order.sign, order.qty, quote, _costs(txn, order), update.at_ms)


def _yields_to_its_pair(txn: AccountTransaction, order: Order, fill: Fill, update: PriceUpdate) -> bool:
    """If one update reaches both entries of a pair, the one that does worse in it is taken to have been first."""
    other = txn.account.pair_of(order)
    if other is None or (theirs := update.in_market(other.market)) is None:
        return False
    if other.expires_ms is not None and other.expires_ms <= update.start_ms:
        return False
    other_fill = _fill_of(txn, other, theirs)
    return other_fill is not None and _result(other, other_fill, theirs) < _result(order, fill, update)


def _result(order: Order, fill: Fill, update: PriceUpdate) -> Decimal:
    assert order.stop is not None
    stopped = update.stop_quote(-order.sign, order.stop)
    price = update.last(-order.sign) if stopped is None else stopped.bid if order.sign > 0 else stopped.ask
    return (price - fill.price) * order.sign * order.qty
