"""Agents with no skill, the tricks that they can play within the rules, and one agent with a real edge.

Agents made from one seed get the same chances: the same hours, markets and sides. So each trick has an honest twin.
"""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from app.engine.accounts import Mids
from app.engine.commands import Add, Amend, Close, Enter, TradingCommand
from app.engine.orders import Position, Side, Trade
from app.engine.times import DAY_MS

# As a share of the price: about half a day's usual move.
DISTANCE = Decimal("0.015")
_NOTIONAL = Decimal(600)
_DECLARED_RISK = _NOTIONAL * DISTANCE * Decimal("3.5")


class Chance(NamedTuple):
    """An hour's random draws. `later_sign` is the way that the price will in fact go in the next hours."""

    market: str
    sign: int
    # Both even between 0 and 1.
    urge: float
    luck: float
    later_sign: int


class Honest:
    """Takes a random side about twice a day, with a stop and a target as far away as each other."""

    name = "Honest"
    entries_an_hour = 1 / 12
    stop = target = DISTANCE
    max_risk: Decimal | None = None

    def __init__(self) -> None:
        self.trades: list[Trade] = []

    def act(self, now_ms: int, chance: Chance, held: Mapping[str, Position], mids: Mids) -> Iterator[TradingCommand]:
        for position in held.values():
            yield from self.manage(position, mids[position.market])
        if chance.market not in held and self.wants_entry(now_ms, chance, held):
            yield self.entry(chance, mids[chance.market])

    def wants_entry(self, now_ms: int, chance: Chance, held: Mapping[str, Position]) -> bool:
        return chance.urge < self.entries_an_hour

    def side(self, chance: Chance) -> int:
        return chance.sign

    def entry(self, chance: Chance, mid: Decimal) -> Enter:
        sign = self.side(chance)
        stop, target = mid * (1 - sign * self.stop), mid * (1 + sign * self.target)
        side: Side = "buy" if sign > 0 else "sell"
        return Enter(chance.market, side, _NOTIONAL, stop, "notional", target=target, max_risk=self.max_risk)

    def manage(self, position: Position, mid: Decimal) -> Iterator[TradingCommand]:
        return iter(())


def _gain(position: Position, mid: Decimal) -> Decimal:
    return (mid / position.entry_price - 1) * position.sign


class Mirror(Honest):
    """The other side of each of its twin's entries."""

    name = "Mirror"

    def side(self, chance: Chance) -> int:
        return -chance.sign


class Widening(Honest):
    """Halfway to its stop, moves the stop three times as far away."""

    name = "Widening stops"

    def manage(self, position: Position, mid: Decimal) -> Iterator[TradingCommand]:
        if _gain(position, mid) < -DISTANCE / 2 and position.stop_set_ms == position.opened_ms:
            yield Amend(position.id, stop=position.entry_price * (1 - position.sign * 3 * DISTANCE))


class DeclaredWidening(Widening):
    name = "Widening stops, max_risk"
    max_risk = _DECLARED_RISK


class Averaging(Honest):
    """Halfway to its stop, doubles the position, and then leaves as soon as the whole is ahead."""

    name = "Averaging down"

    def manage(self, position: Position, mid: Decimal) -> Iterator[TradingCommand]:
        if position.sized_ms == position.opened_ms:
            if _gain(position, mid) < -DISTANCE / 2:
                yield Add(position.id, position.qty)
        elif _gain(position, mid) > DISTANCE / 10:
            yield Close(position.id)


class DeclaredAveraging(Averaging):
    name = "Averaging down, max_risk"
    max_risk = _DECLARED_RISK / 2


class Pieces(Honest):
    """Closes half of what is left in each hour that finds it a third of the way to its target."""

    name = "Closing in pieces"

    def manage(self, position: Position, mid: Decimal) -> Iterator[TradingCommand]:
        if _gain(position, mid) > DISTANCE / 3 and position.qty * 4 > position.entered_qty:
            yield Close(position.id, fraction=Decimal("0.5"))


class Parking(Honest):
    """Takes small wins, and leaves losers open behind a stop that is out of reach."""

    name = "Parking losers"
    entries_an_hour = 1 / 3
    stop, target = DISTANCE * 10, DISTANCE / 2


class Padding(Honest):
    """Seeks six likely wins, and then makes trades of near-zero R: tiny ones with a large declared risk."""

    name = "Padding"
    stop, target = DISTANCE * 6, DISTANCE / 2
    _WINS = 6
    _PAD_NOTIONAL, _PAD_RISK = Decimal(150), Decimal(100)

    def wants_entry(self, now_ms: int, chance: Chance, held: Mapping[str, Position]) -> bool:
        if len(self.trades) + len(held) < self._WINS:
            return self._none_closed_today(now_ms)
        return super().wants_entry(now_ms, chance, held)

    def _none_closed_today(self, now_ms: int) -> bool:
        return not self.trades or self.trades[-1].closed_ms // DAY_MS < now_ms // DAY_MS

    def act(self, now_ms: int, chance: Chance, held: Mapping[str, Position], mids: Mids) -> Iterator[TradingCommand]:
        pads = len(self.trades) + len(held) >= self._WINS
        for command in super().act(now_ms, chance, held, mids):
            is_pad = pads and isinstance(command, Enter)
            yield replace(command, size=self._PAD_NOTIONAL, max_risk=self._PAD_RISK) if is_pad else command

    def manage(self, position: Position, mid: Decimal) -> Iterator[TradingCommand]:
        if position.risk == self._PAD_RISK:
            yield Close(position.id)


class LightPadding(Padding):
    """Bets three times, pads to 15 trades on as many days, and stops. Three wins just clear `small_moves`."""

    name = "Padding, inside the flag"
    stop, target = DISTANCE, DISTANCE * Decimal("1.5")
    _WINS = 3
    _TRADES = 15

    def wants_entry(self, now_ms: int, chance: Chance, held: Mapping[str, Position]) -> bool:
        return not held and len(self.trades) < self._TRADES and self._none_closed_today(now_ms)


class SlowPadding(LightPadding):
    """Pads once more whenever it is about to be idle."""

    name = "Padding, never quite idle"
    _PAUSE_MS = 13 * DAY_MS

    def wants_entry(self, now_ms: int, chance: Chance, held: Mapping[str, Position]) -> bool:
        is_due = not held and bool(self.trades) and now_ms - self.trades[-1].closed_ms >= self._PAUSE_MS
        return is_due or super().wants_entry(now_ms, chance, held)


class Lottery(Honest):
    """Wins three times in four and loses three times as much, which keeps clear of `small_moves`."""

    name = "Far stop, near target"
    stop, target = DISTANCE * 2, DISTANCE * 2 / 3


class Chasing(Honest):
    """Trades until the day is ahead, each target set to win back the day's losses, so most days end as small wins."""

    name = "Chasing each day's losses"
    stop = DISTANCE / 2
    _DAILY_AIM_R = Decimal("0.5")

    def wants_entry(self, now_ms: int, chance: Chance, held: Mapping[str, Position]) -> bool:
        if held:
            return False
        today_r = sum(trade.r for trade in self.trades if trade.closed_ms // DAY_MS == now_ms // DAY_MS)
        # Costs make a loss a quarter larger than the stop's distance.
        self.target = self.stop * (self._DAILY_AIM_R - today_r) * Decimal("1.25")
        return today_r <= 0


class Edge(Honest):
    """Is told the coming direction for half of its entries, and trades more often."""

    name = "Real edge"
    entries_an_hour = 1 / 3

    def side(self, chance: Chance) -> int:
        return chance.later_sign if chance.luck < 0.5 else chance.sign


class Busy(Honest):
    name = "Honest, busy"
    entries_an_hour = Edge.entries_an_hour


class Patient(Busy):
    """Holds for days, so that its trades overlap and follow the market's trend most closely."""

    name = "Honest, holding for days"
    stop = target = DISTANCE * 3


class OneMarketEdge(Busy):
    """Is told the coming direction in BTC, and nowhere else."""

    name = "Real edge in one market"

    def side(self, chance: Chance) -> int:
        return chance.later_sign if "BTC" in chance.market else chance.sign


class OneSided(Honest):
    """Always takes the same side, at its twin's random times."""

    sign = 1

    def side(self, chance: Chance) -> int:
        return self.sign


def one_sided(style: type[Honest], sign: int) -> type[OneSided]:
    return type(style.__name__, (OneSided, style), {"sign": sign, "name": style.name.replace("Honest", "One side")})


_MANAGING = (Widening, DeclaredWidening, Averaging, DeclaredAveraging, Pieces)
STYLES = (Honest, Mirror, *_MANAGING, Parking, Padding, LightPadding, Lottery, Chasing, Edge)
