"""An account's waiting orders, and whether each ledger entry about an order follows from the one before."""

from msgspec.structs import replace

from app.verify.entries import Fill, Order, OrderSplit
from app.verify.faults import Fault, require
from app.verify.plans import in_new_shares


class WaitingOrders:
    def __init__(self) -> None:
        self._orders: dict[str, Order] = {}
        # Entries whose pair has filled. They can only be cancelled.
        self._beaten: set[str] = set()
        self._amended_seq = 0

    def take(self, order: Order, new_id: str, seq: int) -> bool:
        """For an order that is placed, filled or cancelled. Returns whether it had been waiting for its price."""
        waiting = self._orders.pop(order.id, None)
        if waiting is None:
            require(order.status != "cancelled", "it cancels an order that was not waiting")
            self._check_new(order, new_id)
        else:
            # A fill names an entry's position, and the stop that an add joins.
            learned = {"position_id": None} if waiting.intent == "entry" else {"stop": None}
            is_same = replace(order, status="waiting", fill=None, **learned) == waiting
            require(is_same and order.status != "waiting", f"its order is not the waiting one, {waiting.id}")
            require(order.status == "cancelled" or order.id not in self._beaten, "the other of its pair has filled")
            self._beaten.discard(order.id)
        if order.status == "waiting":
            self._keep(order)
        elif order.fill is not None and (other := self._pair_of(order)) is not None:
            self._beaten.add(other.id)
        return waiting is not None and not (self._amended_seq == seq - 1 and _fills_at_once(order, order.fill))

    def amend(self, order: Order, seq: int) -> None:
        if (old := self._orders.get(order.id)) is None:
            raise Fault("it amends an order that was not waiting")
        for name in ("market", "side", "intent", "status", "position_id", "oco", "fill"):
            require(getattr(order, name) == getattr(old, name), f"an amend cannot change an order's {name}")
        self._keep(order)
        self._amended_seq = seq

    def split(self, split: OrderSplit) -> None:
        if (old := self._orders.get(split.order.id)) is None:
            raise Fault("it splits an order that was not waiting")
        price, stop, target = map(split.level, (old.price, old.stop, old.target))
        plan = in_new_shares(old.plan, split)
        expected = replace(old, qty=split.size(old.qty), price=price, stop=stop, target=target, plan=plan)
        require(split.order == expected, f"its order is not {old.id} in new shares")
        self._orders[old.id] = expected

    def _keep(self, order: Order) -> None:
        require(order.intent != "exit" and order.type in ("limit", "breakout"), "such an order cannot wait")
        self._orders[order.id] = order

    def _check_new(self, order: Order, new_id: str) -> None:
        for other in self._orders.values() if order.intent == "entry" else ():
            is_apart = other.market != order.market or other.id == order.oco
            require(is_apart, f"its order is not the waiting one, {other.id}")
        require(order.id == new_id, "its order is neither new nor waiting")
        if order.oco is not None:
            pair = self._orders.get(order.oco)
            is_free = pair is not None and pair.intent == order.intent == "entry" and self._pair_of(pair) is None
            require(is_free, "its oco is not a waiting entry that has no pair")

    def _pair_of(self, order: Order) -> Order | None:
        return next((each for each in self._orders.values() if each.id == order.oco or each.oco == order.id), None)


def _fills_at_once(order: Order, fill: Fill | None) -> bool:
    """An amend can move an order to a price that the market has reached. It then fills as a new one would."""
    if fill is None or fill.at_ms != order.placed_ms:
        return False
    return fill.basis == "cycle" or (order.type == "limit" and fill.liquidity == "taker")
