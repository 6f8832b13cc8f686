"""The trade that /rules works through, at the costs in force."""

from decimal import Decimal

from msgspec import Struct

from app.engine.fills import fresh_loss, slipped
from app.engine.rulebook import Rulebook

_QTY, _QUOTE, _STOP, _TARGET = map(Decimal, (10, 100, 98, 104))


class WorkedTrade(Struct, frozen=True, kw_only=True):
    venue: str
    qty: Decimal = _QTY
    quote: Decimal = _QUOTE
    stop: Decimal = _STOP
    target: Decimal = _TARGET
    entry: Decimal
    entry_fee: Decimal
    stop_fill: Decimal
    stop_fee: Decimal
    move_lost: Decimal
    risk: Decimal
    move_won: Decimal
    target_fee: Decimal

    @property
    def profit(self) -> Decimal:
        return self.move_won - self.entry_fee - self.target_fee


def worked_trade(rules: Rulebook, venue: str) -> WorkedTrade:
    costs = rules.venues[venue]
    entry, stop_fill = slipped(_QUOTE, 1, costs), slipped(_STOP, -1, costs)
    return WorkedTrade(
        venue=venue,
        entry=entry,
        entry_fee=_QTY * entry * costs.taker_fee,
        stop_fill=stop_fill,
        stop_fee=_QTY * stop_fill * costs.taker_fee,
        move_lost=_QTY * (entry - stop_fill),
        risk=fresh_loss(1, _QTY, entry, costs.taker_fee, _STOP, costs),
        move_won=_QTY * (_TARGET - entry),
        target_fee=_QTY * _TARGET * costs.maker_fee,
    )
