"""A market's stops, targets, waiting orders and alerts by price. A quote that reaches none costs five comparisons."""

from decimal import Decimal
from typing import Literal

from sortedcontainers import SortedList

from app.engine.accounts import Account
from app.engine.orders import Position
from app.engine.times import NEVER_MS
from app.engine.triggers.trails import FAR, Best, Peak, Trails

Kind = Literal["bid_falls_to", "bid_rises_to", "ask_falls_to", "ask_rises_to", "resting_buy", "resting_sell", "time"]
Trigger = tuple[Kind, Decimal]

_FALLING: tuple[Kind, ...] = ("bid_falls_to", "ask_falls_to", "resting_buy")
_RISING: tuple[Kind, ...] = ("bid_rises_to", "ask_rises_to", "resting_sell", "time")
# The kinds of a position's stop, of what moves that stop, and of its target; and a stop that any price reaches.
_BY_SIDE: dict[str, tuple[Kind, Kind, Kind, Decimal]] = {
    "long": ("bid_falls_to", "bid_rises_to", "resting_sell", FAR),
    "short": ("ask_rises_to", "ask_falls_to", "resting_buy", -FAR),
}


def position_triggers(position: Position, *, with_trail: bool = True) -> list[Trigger]:
    """Without `with_trail`, a trail that has started is left to `Trails`."""
    against, in_favour, resting, any_price = _BY_SIDE[position.side]
    plan = position.plan
    triggers: list[Trigger] = [(against, position.stop if position.passed is None else any_price)]
    if position.target is not None:
        triggers.append((resting, plan.targets[0].price if plan.targets else position.target))
    if plan.breakeven_at is not None:
        triggers.append((in_favour, plan.breakeven_at))
    if plan.trail is not None and with_trail:
        triggers.append((in_favour, plan.trail.best or plan.trail.start or -any_price))
    if plan.max_hold_ms is not None:
        triggers.append(("time", Decimal(position.opened_ms + plan.max_hold_ms)))
    return triggers


def triggers_of(account: Account, market: str, *, with_trail: bool) -> list[Trigger]:
    position = account.positions.get(market)
    triggers = [] if position is None else position_triggers(position, with_trail=with_trail)
    for order in account.orders.values():
        if order.market == market:
            assert order.price is not None
            if order.type == "limit":
                triggers.append(("resting_buy" if order.side == "buy" else "resting_sell", order.price))
            else:
                triggers.append(("ask_rises_to" if order.side == "buy" else "bid_falls_to", order.price))
    for alert in account.alerts.values():
        if alert.market == market:
            # An alert watches the mid, and this side of the book gets there first.
            triggers.append(("ask_rises_to" if alert.sign > 0 else "bid_falls_to", alert.price))
    return triggers


def is_within_reach(position: Position, low: Decimal, high: Decimal) -> bool:
    """Whether prices from `low` to `high` could do anything to a position that is not in the index."""
    prices = (trigger for trigger in position_triggers(position) if trigger[0] != "time")
    return any(low <= level if kind in _FALLING else high >= level for kind, level in prices)


class _Ladder:
    """Sorted trigger prices, which a falling price reaches from the top or a rising price from the bottom."""

    __slots__ = ("_falling", "_levels", "nearest")

    def __init__(self, *, falling: bool) -> None:
        self._falling = falling
        self._levels: SortedList[tuple[Decimal, int]] = SortedList()
        self._refresh()

    def add(self, price: Decimal, agent: int) -> None:
        self._levels.add((price, agent))
        self._refresh()

    def remove(self, price: Decimal, agent: int) -> None:
        self._levels.remove((price, agent))
        self._refresh()

    def met_by(self, price: Decimal | int, *, touch: bool = True) -> list[int]:
        agents: list[int] = []
        if price > self.nearest if self._falling else price < self.nearest:
            return agents
        for level, agent in reversed(self._levels) if self._falling else self._levels:
            if (level < price if self._falling else level > price) or (level == price and not touch):
                break
            agents.append(agent)
        return agents

    def _refresh(self) -> None:
        if self._levels:
            self.nearest = self._levels[-1 if self._falling else 0][0]
        else:
            self.nearest = -FAR if self._falling else FAR


class TriggerIndex:
    """It finds every account that a price does something to, and now and then one that it only comes near."""

    __slots__ = ("_bounds", "_ladders", "_longs", "_peaks", "_shorts", "_trails_of", "by_agent")

    def __init__(self) -> None:
        self._ladders = {kind: _Ladder(falling=kind in _FALLING) for kind in (*_FALLING, *_RISING)}
        self._longs, self._shorts = Trails(1), Trails(-1)
        self._trails_of: dict[int, Trails] = {}
        # Both are worked out again when next needed, after a change has set them to None.
        self._bounds: tuple[Decimal, Decimal, Decimal, Decimal, int] | None = None
        self._peaks: tuple[Peak, ...] | None = None
        self.by_agent: dict[int, list[Trigger]] = {}

    def put(self, agent: int, triggers: list[Trigger]) -> None:
        former = self.by_agent.get(agent, [])
        if triggers == former:
            return
        for kind, price in former:
            self._ladders[kind].remove(price, agent)
        for kind, price in triggers:
            self._ladders[kind].add(price, agent)
        if triggers:
            self.by_agent[agent] = triggers
        else:
            del self.by_agent[agent]
        self._bounds = None

    def is_quiet(self, bid: Decimal, ask: Decimal, at_ms: int) -> bool:
        """Whether this quote is sure to do nothing."""
        lowest_bid, highest_bid, lowest_ask, highest_ask, due_ms = self._bounds or self._find_bounds()
        return lowest_bid < bid < highest_bid and lowest_ask < ask < highest_ask and at_ms < due_ms

    def met_by_quote(self, bid: Decimal, ask: Decimal, at_ms: int = 0) -> list[int]:
        return sorted(self._met(bid, bid, ask, ask, at_ms))

    def met_by_print(self, price: Decimal) -> list[int]:
        buys, sells = self._ladders["resting_buy"], self._ladders["resting_sell"]
        if buys.nearest <= price <= sells.nearest:
            return []
        return sorted({*buys.met_by(price, touch=False), *sells.met_by(price, touch=False)})

    def met_by_range(self, low: Decimal, high: Decimal, at_ms: int = 0) -> list[int]:
        if self.is_quiet(low, low, at_ms) and self.is_quiet(high, high, at_ms):
            return []
        moved = (*self._longs.moved_by(high), *self._shorts.moved_by(low))
        return sorted(self._met(low, high, low, high, at_ms).union(moved))

    # Trailing stops

    def put_trail(self, agent: int, position: Position | None) -> None:
        """From now on this position's trail, which must have started, follows the quotes given to `follow`."""
        if (trails := self._trails_of.pop(agent, None)) is not None:
            self._bounds = None
            if trails.remove(agent):
                self._peaks = None
        if position is not None and position.plan.trail is not None:
            trails = self._trails_of[agent] = self._longs if position.side == "long" else self._shorts
            trails.add(agent, position.plan.trail)
            self._bounds = None

    def follow(self, bid: Decimal, ask: Decimal, at_ms: int) -> None:
        if bid > self._longs.nearest_best and self._longs.follow(bid, at_ms):
            self._bounds = self._peaks = None
        if ask < self._shorts.nearest_best and self._shorts.follow(ask, at_ms):
            self._bounds = self._peaks = None

    def bests(self, agent: int) -> list[Best]:
        return self._trails_of[agent].bests(agent) if agent in self._trails_of else []

    def peaks(self) -> tuple[Peak, ...]:
        """The same object is returned until they change."""
        if self._peaks is None:
            self._peaks = (*self._longs.peaks(), *self._shorts.peaks())
        return self._peaks

    def _met(self, low_bid: Decimal, high_bid: Decimal, low_ask: Decimal, high_ask: Decimal, at_ms: int) -> set[int]:
        ladders = self._ladders
        agents = {
            *ladders["bid_falls_to"].met_by(low_bid),
            *ladders["bid_rises_to"].met_by(high_bid),
            *ladders["ask_falls_to"].met_by(low_ask),
            *ladders["ask_rises_to"].met_by(high_ask),
            *ladders["resting_buy"].met_by(low_ask, touch=False),
            *ladders["resting_sell"].met_by(high_bid, touch=False),
            *ladders["time"].met_by(at_ms),
        }
        if low_bid <= self._longs.nearest_stop:
            agents.update(self._longs.stopped_by(low_bid))
        if high_ask >= self._shorts.nearest_stop:
            agents.update(self._shorts.stopped_by(high_ask))
        return agents

    def _find_bounds(self) -> tuple[Decimal, Decimal, Decimal, Decimal, int]:
        nearest = {kind: ladder.nearest for kind, ladder in self._ladders.items()}
        self._bounds = (
            max(nearest["bid_falls_to"], self._longs.nearest_stop),
            min(nearest["bid_rises_to"], nearest["resting_sell"], self._longs.nearest_best),
            max(nearest["ask_falls_to"], nearest["resting_buy"], self._shorts.nearest_best),
            min(nearest["ask_rises_to"], self._shorts.nearest_stop),
            int(min(nearest["time"], Decimal(NEVER_MS))),
        )
        return self._bounds
