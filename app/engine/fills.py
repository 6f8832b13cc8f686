"""Fill prices, fees and slippage, and a position's loss at its stop."""

from decimal import Decimal

from app.engine.money import ONE, ZERO, cash, cash_profit, round_down, round_up
from app.engine.orders import Basis, Fill, Order, Position
from app.engine.prices import Instrument, Quote
from app.engine.rulebook import Costs

BAR_CHANNEL = "bar"
RECOVERED_CHANNEL = "recovered"
CYCLE_CHANNEL = "cycle"

_BASES: dict[str, Basis] = {BAR_CHANNEL: "bar", RECOVERED_CHANNEL: "bar", CYCLE_CHANNEL: "cycle"}


def slipped(price: Decimal, sign: int, costs: Costs) -> Decimal:
    """A taker's price; `sign` is 1 to buy and -1 to sell."""
    return price * (ONE + costs.slippage if sign > 0 else ONE - costs.slippage)


def taker_fill(sign: int, qty: Decimal, quote: Quote, costs: Costs, at_ms: int) -> Fill:
    """At the flat slippage. `app.engine.depth` prices it again where the rules walk the book."""
    price = slipped(quote.ask if sign > 0 else quote.bid, sign, costs)
    return Fill(
        at_ms=at_ms,
        price=price,
        fee=cash(qty * price * costs.taker_fee),
        fee_rate=costs.taker_fee,
        slippage=costs.slippage,
        liquidity="taker",
        bid=quote.bid,
        ask=quote.ask,
        basis=_BASES.get(quote.channel, "quote"),
        recovered=quote.channel == RECOVERED_CHANNEL,
        priced_ms=quote.at_ms if quote.channel == CYCLE_CHANNEL else None,
    )


def maker_fill(
    price: Decimal, qty: Decimal, quote: Quote, costs: Costs, at_ms: int, through: Decimal, *, by_trade: bool = False
) -> Fill:
    return Fill(
        at_ms=at_ms,
        price=price,
        fee=cash(qty * price * costs.maker_fee),
        fee_rate=costs.maker_fee,
        slippage=ZERO,
        liquidity="maker",
        bid=quote.bid,
        ask=quote.ask,
        basis="trade" if by_trade else _BASES.get(quote.channel, "quote"),
        through=through,
        recovered=quote.channel == RECOVERED_CHANNEL,
    )


def _net_at_stop(sign: int, qty: Decimal, entry_price: Decimal, stop: Decimal, costs: Costs) -> Decimal:
    exit_price = slipped(stop, -sign, costs)
    return cash_profit((exit_price - entry_price) * qty * sign) - cash(qty * exit_price * costs.taker_fee)


def loss_at_stop(position: Position, costs: Costs) -> Decimal:
    """The trade's whole net loss, fees included and funding left out, were it to close now at its slipped stop."""
    rest = _net_at_stop(position.sign, position.qty, position.entry_price, position.stop, costs)
    return max(ZERO, position.fees - position.realised - rest)


def fresh_loss(sign: int, qty: Decimal, price: Decimal, fee_rate: Decimal, stop: Decimal, costs: Costs) -> Decimal:
    """The loss at stop of a new position filled at `price`."""
    return max(ZERO, cash(qty * price * fee_rate) - _net_at_stop(sign, qty, price, stop, costs))


def fill_at(order_type: str, sign: int, price: Decimal, qty: Decimal, costs: Costs, at_ms: int) -> Fill:
    """A waiting order's fill, were the market to reach its price and go no further. The risk limits assume it."""
    quote = Quote("", at_ms, price, price)
    if order_type == "limit":
        return maker_fill(price, qty, quote, costs, at_ms, price)
    return taker_fill(sign, qty, quote, costs, at_ms)


def expected_fill(order: Order, costs: Costs) -> Fill:
    assert order.price is not None
    return fill_at(order.type, order.sign, order.price, order.qty, costs, order.placed_ms)


def waiting_loss_and_value(order: Order, costs: Costs) -> tuple[Decimal, Decimal]:
    assert order.stop is not None
    fill = expected_fill(order, costs)
    return fresh_loss(order.sign, order.qty, fill.price, fill.fee_rate, order.stop, costs), order.qty * fill.price


def on_tick(price: Decimal, instrument: Instrument, *, up: bool) -> Decimal:
    return (round_up if up else round_down)(price, instrument.tick_at(price))
