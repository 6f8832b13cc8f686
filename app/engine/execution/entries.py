"""Entry orders, which open a trade: rounding, sizing and checking one, then filling it or leaving it to wait."""

from decimal import Decimal

from app.engine import risk
from app.engine.commands import Add, Enter
from app.engine.depth import Pricing
from app.engine.execution import sizing
from app.engine.execution.planning import Footing, check_one_kind_of_target, planned
from app.engine.fills import fill_at, fresh_loss, taker_fill
from app.engine.markets import Market
from app.engine.money import ZERO, percent_away, plain
from app.engine.orders import Fill, Order, Trade
from app.engine.plans import NO_PLAN
from app.engine.prices import Quote
from app.engine.refusal import Code, Refusal, invalid
from app.engine.rulebook import Costs
from app.engine.transaction import AccountTransaction
from app.engine.triggers.updates import QuoteUpdate


def enter(txn: AccountTransaction, command: Enter, market: Market, quote: Quote, old: Order | None = None) -> Order:
    """With `old`, the command holds the new terms of that waiting entry."""
    risk.check_standing(txn.account, txn.now_ms)
    check_listed(market)
    pair = _pair(txn, command) if old is None else txn.account.pair_of(old)
    _check_market_is_free(txn, market, old, pair)
    sign = 1 if command.side == "buy" else -1
    instrument, costs = market.instrument, market.costs
    price = command.price and sizing.round_price(command.price, instrument, "price", up=sign < 0)
    waits_at = price if price is not None and not is_reached(command.type, sign, price, quote) else None
    stop = sizing.round_stop(sign, _wanted_stop(command, sign, waits_at, quote), instrument)
    target = command.target and sizing.round_target(sign, command.target, instrument)

    stop_from = exit_side(sign, quote) if waits_at is None else (waits_at, "the entry's price")
    risk.check_stop_side(sign, stop, *stop_from, field="stop" if command.stop_pct is None else "stop_pct")
    pricing = pricing_for(txn, command, market, sign, price, quote, costs)
    qty = sizing.qty_of(txn, command.size, command.unit, sign, pricing, stop, instrument.step, costs)
    fill_price = pricing.price(qty)
    target_from = fill_price, "the fill price" if waits_at is None else "the entry's price"
    risk.check_target_side(sign, target, *target_from)
    sizing.check_least_size(qty, fill_price, instrument, command.unit)
    plan = NO_PLAN
    if command.plan is not None:
        check_one_kind_of_target(target, command.plan)
        footing = Footing(instrument, sign, qty, fill_price, target_from, stop_from[0])
        target, plan = planned(target, plan, command.plan, footing)
    order = Order(
        id=txn.next_id("ord") if old is None else old.id,
        market=market.key,
        side=command.side,
        type=command.type,
        intent="entry",
        status="waiting",
        qty=qty,
        placed_ms=market.time_ms,
        price=price,
        stop=stop,
        target=target,
        max_risk=command.max_risk,
        expires_ms=None if waits_at is None else expiry_ms(command.expires_in_ms, market, old),
        remark=command.remark if old is None else old.remark,
        plan=plan,
        oco=command.oco if old is None else old.oco,
    )
    loss = _check_limits(txn, order, market, pricing)
    if waits_at is not None or old is not None:
        txn.leave_waiting(order, command.remark)
    if waits_at is not None:
        return order
    assert market.quote is not None
    # A stop follows live prices, also where the entry takes a cycle's price.
    return _fill(txn, order, market, pricing.fill(qty), loss, market.quote)


def pricing_for(
    txn: AccountTransaction,
    command: Enter | Add,
    market: Market,
    sign: int,
    price: Decimal | None,
    quote: Quote,
    costs: Costs,
) -> Pricing:
    """`price` is the command's, rounded. Nobody knows the book that a waiting order will meet."""
    if price is not None and not is_reached(command.type, sign, price, quote):
        return Pricing(fill_at(command.type, sign, price, ZERO, costs, market.time_ms))
    flat = taker_fill(sign, ZERO, quote, costs, market.time_ms)
    return txn.pricing(market, sign, flat, price if command.type == "limit" else None)


def close_opposite(txn: AccountTransaction, command: Enter, market: Market, quote: Quote) -> Trade | None:
    """The first half of a reversal. If the entry is then refused, the transaction takes this back."""
    if command.type != "market":
        raise invalid("reverse", "Only an entry at the market can reverse a position.", "Leave out price or reverse.")
    if (position := txn.account.positions.get(market.key)) is None:
        symbol = market.instrument.symbol
        raise invalid("reverse", f"You hold no position in {symbol} to reverse.", "Leave out reverse to enter.")
    if (position.side == "long") == (command.side == "buy"):
        return None
    return txn.exit_at_quote(position, position.qty, "close", command.remark, quote)[1]


def trigger(txn: AccountTransaction, order: Order, market: Market, fill: Fill) -> Order | None:
    """Fills a waiting entry. A breakout is a market order: if a rule refuses it, it is cancelled with that reason."""
    assert order.stop is not None
    quote = Quote(market.key, fill.at_ms, fill.bid, fill.ask)
    if order.type == "limit":
        loss = fresh_loss(order.sign, order.qty, fill.price, fill.fee_rate, order.stop, market.costs)
    else:
        txn.review()
        if order.id not in txn.account.orders:
            return None
        pricing = txn.pricing(market, order.sign, fill)
        fill = pricing.fill(order.qty)
        try:
            risk.check_stop_side(order.sign, order.stop, *exit_side(order.sign, quote))
            for target in order.targets:
                risk.check_target_side(order.sign, target.price, fill.price, "the fill price")
            sizing.check_least_size(order.qty, fill.price, market.instrument, "qty")
            loss = _check_limits(txn, order, market, pricing)
        except Refusal as refusal:
            txn.cancel(order, refusal.code.value, fill.at_ms)
            return None
    # The quote behind a public trade is from before the fill, so a trail starts with the next one.
    return _fill(txn, order, market, fill, loss, None if fill.basis == "trade" else quote)


def check_listed(market: Market) -> None:
    if market.is_context:
        raise Refusal(
            Code.UNKNOWN_MARKET,
            f"{market.instrument.symbol} is shown in the snapshot as context, and cannot be traded in this league.",
            field="symbol",
            hint="GET /api/markets, or the list_markets tool, has those that can.",
        )
    if not market.listed:
        raise Refusal(
            Code.UNKNOWN_MARKET,
            f"{market.instrument.symbol} on {market.instrument.venue} is no longer listed, and takes no new risk.",
            field="symbol",
            hint="Open positions there can still be amended and closed.",
        )


def exit_side(sign: int, quote: Quote) -> tuple[Decimal, str]:
    return (quote.bid, "the bid") if sign > 0 else (quote.ask, "the ask")


def is_reached(order_type: str, sign: int, price: Decimal, quote: Quote) -> bool:
    beyond = ((quote.ask if sign > 0 else quote.bid) - price) * sign
    return beyond <= 0 if order_type == "limit" else beyond >= 0


def expiry_ms(expires_in_ms: int | None, market: Market, old: Order | None) -> int | None:
    if expires_in_ms:
        return market.time_ms + expires_in_ms
    return None if old is None else old.expires_ms


def _fill(
    txn: AccountTransaction, order: Order, market: Market, fill: Fill, loss: Decimal, first_quote: Quote | None
) -> Order:
    order = txn.fill_entry(order, fill, max(loss, order.max_risk or ZERO))
    if first_quote is not None and order.plan is not NO_PLAN:
        txn.follow(market, QuoteUpdate(first_quote, fill.at_ms))
    return order


def _wanted_stop(command: Enter, sign: int, waits_at: Decimal | None, quote: Quote) -> Decimal:
    if command.stop_pct is not None:
        if command.stop is not None:
            raise invalid("stop_pct", "The stop is given twice.", "Give stop or stop_pct.")
        if command.stop_pct >= 100:
            raise invalid("stop_pct", "A stop must be less than 100% away.", "2 means 2%.")
        return percent_away(waits_at or (quote.ask if sign > 0 else quote.bid), -sign * command.stop_pct)
    if command.stop is None:
        raise Refusal(
            Code.STOP_REQUIRED,
            "Every entry needs a stop.",
            field="stop",
            hint=f"a stop below {plain(quote.bid)}" if sign > 0 else f"a stop above {plain(quote.ask)}",
        )
    return command.stop


def _pair(txn: AccountTransaction, command: Enter) -> Order | None:
    if command.oco is None:
        return None
    if command.type == "market":
        raise invalid("oco", "Only an entry that waits can have an oco.", "Give a price, or leave out oco.")
    other = txn.account.orders.get(command.oco)
    if other is None or other.intent != "entry":
        free = [each.id for each in txn.account.orders.values() if each.intent == "entry"]
        hint = f"one of: {', '.join(free)}" if free else "You have no entry waiting: leave out oco."
        raise invalid("oco", "oco is not the id of a waiting entry of yours.", hint)
    if (taken := txn.account.pair_of(other)) is not None:
        raise invalid("oco", f"{other.id} is already paired with {taken.id}.", f"Cancel {taken.id} first.")
    return other


def _check_market_is_free(txn: AccountTransaction, market: Market, old: Order | None, pair: Order | None) -> None:
    symbol = market.instrument.symbol
    if (position := txn.account.positions.get(market.key)) is not None:
        raise Refusal(
            Code.POSITION_EXISTS,
            f"You are already {position.side} {plain(position.qty)} {symbol}; a market holds one position at a time.",
            hint=f"Add to, amend or close position {position.id}.",
        )
    for order in txn.account.orders.values():
        if order.market == market.key and order is not old and order is not pair:
            raise Refusal(
                Code.POSITION_EXISTS,
                f"You already have an entry waiting in {symbol}; a market holds one position or waiting entry "
                "at a time, or two entries that oco pairs.",
                hint=f"Cancel order {order.id} first.",
            )


def _check_limits(txn: AccountTransaction, order: Order, market: Market, pricing: Pricing) -> Decimal:
    """Returns the entry's loss at stop."""
    # Only one of a pair can fill, and the other has passed this check itself.
    pair = txn.account.pair_of(order)
    others = risk.exposure(txn.account, txn.mids, txn.rules, apart_from=market.key, without=pair)
    stop, sign = order.stop, order.sign
    assert stop is not None

    def check(qty: Decimal) -> Decimal:
        pricing.check_depth(qty)
        price = pricing.price(qty)
        loss = fresh_loss(sign, qty, price, pricing.flat.fee_rate, stop, market.costs)
        if not loss:
            raise Refusal(Code.SIZE_TOO_SMALL, "This trade risks nothing at its stop, so it would have no R.")
        risk.check_limits(others, max(loss, order.max_risk or ZERO), loss, qty * price, txn.rules.limits)
        return loss

    loss = sizing.check_with_size_hint(check, order.qty, pricing.flat.price, market)
    risk.check_position_count(others, txn.rules.limits)
    return loss
