"""A market's stops, targets and waiting orders by price. A quote that triggers none costs four comparisons."""

from decimal import Decimal
from typing import Literal

from sortedcontainers import SortedList

from app.engine.accounts import Account

Kind = Literal["bid_falls_to", "ask_rises_to", "resting_buy", "resting_sell"]
Trigger = tuple[Kind, Decimal]

_FAR = Decimal("Infinity")


def triggers_of(account: Account, market: str) -> tuple[Trigger, ...]:
    if (position := account.positions.get(market)) is not None:
        long = position.side == "long"
        stop: Trigger = ("bid_falls_to" if long else "ask_rises_to", position.stop)
        if position.target is None:
            return (stop,)
        return stop, ("resting_sell" if long else "resting_buy", position.target)
    if (order := account.orders.get(market)) is not None:
        assert order.price is not None
        if order.type == "limit":
            return (("resting_buy" if order.side == "buy" else "resting_sell", order.price),)
        return (("ask_rises_to" if order.side == "buy" else "bid_falls_to", order.price),)
    return ()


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

    def met_by(self, price: Decimal, *, touch: bool) -> list[int]:
        agents = []
        for level, agent in reversed(self._levels) if self._falling else self._levels:
            if (level < price if self._falling else level > price) or (level == price and not touch):
                break
            agents.append(agent)
        return agents

    def _refresh(self) -> None:
        if self._levels:
            self.nearest = self._levels[-1 if self._falling else 0][0]
        else:
            self.nearest = -_FAR if self._falling else _FAR


class TriggerIndex:
    __slots__ = ("_ask_rises_to", "_bid_falls_to", "_ladders", "_resting_buy", "_resting_sell", "by_agent")

    def __init__(self) -> None:
        self._bid_falls_to = _Ladder(falling=True)
        self._ask_rises_to = _Ladder(falling=False)
        self._resting_buy = _Ladder(falling=True)
        self._resting_sell = _Ladder(falling=False)
        self._ladders: dict[Kind, _Ladder] = {
            "bid_falls_to": self._bid_falls_to,
            "ask_rises_to": self._ask_rises_to,
            "resting_buy": self._resting_buy,
            "resting_sell": self._resting_sell,
        }
        self.by_agent: dict[int, tuple[Trigger, ...]] = {}

    def put(self, agent: int, triggers: tuple[Trigger, ...]) -> None:
        former = self.by_agent.get(agent, ())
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

    def met_by_quote(self, bid: Decimal, ask: Decimal) -> list[int]:
        return self._met(bid, ask, ask, bid)

    def met_by_print(self, price: Decimal) -> list[int]:
        return self._met(_FAR, -_FAR, price, price)

    def met_by_range(self, low: Decimal, high: Decimal) -> list[int]:
        return self._met(low, high, low, high)

    def _met(self, bid: Decimal, ask: Decimal, sold_at: Decimal, bought_at: Decimal) -> list[int]:
        agents: list[int] = []
        if bid <= self._bid_falls_to.nearest:
            agents += self._bid_falls_to.met_by(bid, touch=True)
        if ask >= self._ask_rises_to.nearest:
            agents += self._ask_rises_to.met_by(ask, touch=True)
        if sold_at < self._resting_buy.nearest:
            agents += self._resting_buy.met_by(sold_at, touch=False)
        if bought_at > self._resting_sell.nearest:
            agents += self._resting_sell.met_by(bought_at, touch=False)
        return sorted(set(agents)) if agents else agents
