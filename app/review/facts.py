"""What a finished trade's ledger entries say that its summary does not: each fill, the slippage and the target."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from app.engine import events
from app.engine.money import ZERO, cash
from app.engine.orders import Trade
from app.engine.times import DAY_MS
from app.scoring import trades as scored


class SizeChange(Struct, frozen=True, array_like=True, gc=False):
    """A fill. `qty` is negative for an exit."""

    at_ms: int
    qty: float
    price: float


class OpenTrade(Struct, omit_defaults=True):
    fills: list[SizeChange] = []
    slippage: Decimal = ZERO
    target: float | None = None
    was_split: bool = False


class Leg(NamedTuple):
    """A time between two fills. `cost` is the size × its average entry price, and `realised` is as for a long."""

    first: SizeChange
    last: SizeChange
    size: float
    cost: float
    realised: float


class TradeFacts(Struct, frozen=True, omit_defaults=True):
    """`target` is the furthest that was open at the end. The last three fields are None until bars have shown them."""

    trade: Trade
    fills: list[SizeChange]
    slippage: Decimal
    # Side × the sum of size × entry price × days, over its risk. Drift R is this × the market's drift.
    exposure: float
    target: float | None = None
    was_split: bool = False
    confidence: float | None = None
    mfe_r: float | None = None
    mae_r: float | None = None
    then_reached_target: bool | None = None

    @property
    def sign(self) -> int:
        return 1 if self.trade.side == "long" else -1

    @property
    def is_resized(self) -> bool:
        """Whether it had an add or a partial exit."""
        return len(self.fills) > 2

    def funded(self, amount: Decimal) -> "TradeFacts":
        """With funding that was booked after it finished."""
        trade, pnl = self.trade, self.trade.pnl - amount
        return replace(self, trade=replace(trade, pnl=pnl, funding=trade.funding + amount, r=pnl / trade.risk))


def legs(fills: Iterable[SizeChange]) -> Iterator[Leg]:
    size = cost = realised = 0.0
    for fill, following in pairwise(fills):
        # Rounding can leave no size at all behind an exit of all but a speck.
        at_cost = fill.qty * (fill.price if fill.qty > 0 or size <= 0 else cost / size)
        size, cost, realised = size + fill.qty, cost + at_cost, realised + at_cost - fill.qty * fill.price
        yield Leg(fill, following, size, cost, realised)


def exposure_of(trade: Trade, fills: Iterable[SizeChange]) -> float:
    dollar_days = sum(leg.cost * (leg.last.at_ms - leg.first.at_ms) for leg in legs(fills)) / DAY_MS
    return (dollar_days if trade.side == "long" else -dollar_days) / float(trade.risk)


def plain_exposure(trade: Trade) -> float:
    """`exposure_of` a trade that kept one size, which its summary is enough for."""
    exposure = float(trade.qty * trade.entry_price / trade.risk) * (trade.closed_ms - trade.opened_ms) / DAY_MS
    return exposure if trade.side == "long" else -exposure


def follow(open_trades: dict[str, OpenTrade], event: events.Event) -> TradeFacts | None:
    """Takes in a ledger's next event, and returns the trade that it finishes.

    It may begin anywhere in a ledger, and then passes over the trades that opened earlier.
    """
    match event:
        case events.OrderFilled(order=order) if order.fill is not None and order.position_id is not None:
            if order.intent == "entry":
                open_trades[order.position_id] = OpenTrade(target=_float(order.target))
            if held := open_trades.get(order.position_id):
                fill, qty = order.fill, -order.qty if order.intent == "exit" else order.qty
                held.fills.append(SizeChange(fill.at_ms, float(qty), float(fill.price)))
                if order.type == "target" and _float(order.price) == held.target:
                    held.target = None
                if fill.liquidity == "taker":
                    held.slippage += order.qty * (fill.price - fill.ask if order.sign > 0 else fill.bid - fill.price)
        case events.PositionAmended() if held := open_trades.get(event.position_id):
            held.target = _float(event.target)
        case events.PositionSplit() if held := open_trades.get(event.position_id):
            ratio = event.numerator / event.denominator
            held.fills = [SizeChange(each.at_ms, each.qty * ratio, each.price / ratio) for each in held.fills]
            held.target, held.was_split = _float(event.target), True
        case events.TradeFinished(trade=trade) if held := open_trades.pop(trade.id, None):
            exposure = exposure_of(trade, held.fills)
            return TradeFacts(trade, held.fills, cash(held.slippage), exposure, held.target, held.was_split)
    return None


def facts_in(entries: Iterable[events.LedgerEntry]) -> list[TradeFacts]:
    """The trades that both open and finish in these entries of one ledger, in the order of finishing."""
    open_trades: dict[str, OpenTrade] = {}
    finished: dict[str, TradeFacts] = {}
    for entry in entries:
        if facts := follow(open_trades, event := entry.event):
            finished[facts.trade.id] = facts
        elif isinstance(event, events.FundingBooked) and event.position_id in finished:
            finished[event.position_id] = finished[event.position_id].funded(event.amount)
    return list(finished.values())


def _float(price: Decimal | None) -> float | None:
    return None if price is None else float(price)


def for_scoring(trade: Trade, exposure: float = 0.0) -> scored.Trade:
    return scored.Trade.from_pnl(trade.opened_ms, trade.closed_ms, trade.pnl, trade.risk, trade.market, exposure)
