"""A debt is a gap in a market's feed, with the accounts whose stops must still be checked against its bars."""

from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from app.engine.orders import Position
from app.engine.prices import Print, Quote

_MOST_KEPT_UPDATES = 5000


class Gap(Struct, frozen=True):
    """A span without quotes in a market with stops in it. If the exchange was closed, it is not an outage."""

    market: str
    from_ms: int
    to_ms: int
    is_outage: bool = True


class DebtState(Struct):
    """The `waiting` accounts are paused in this market, and valued at `mid`, until the gap's bars come.

    If that takes too long they are `released`, each with its position as it stood in the gap, if it had one.
    """

    gap: Gap
    mid: Decimal
    waiting: set[int] = set()
    released: dict[int, Position | None] = {}


class Debt(DebtState):
    # Live data since the gap, replayed to the waiting accounts after its bars. It is not stored.
    backlog: list[Quote | Print] = []

    @property
    def agents(self) -> set[int]:
        return self.waiting | self.released.keys()

    def keep(self, update: Quote | Print) -> None:
        if self.backlog and _prices(update) == _prices(self.backlog[-1]):
            return
        if len(self.backlog) < _MOST_KEPT_UPDATES:
            self.backlog.append(update)
        elif isinstance(update, Quote):
            # The backlog is full, so extend the gap: bars will cover what is dropped.
            self.gap, self.backlog = replace(self.gap, to_ms=update.at_ms), [update]

    def state(self) -> DebtState:
        return DebtState(self.gap, self.mid, set(self.waiting), dict(self.released))

    def split_off(self, agent: int) -> "Debt":
        """Takes one account out, as a debt of its own."""
        stood = self.released.pop(agent, None)
        if agent not in self.waiting:
            return Debt(self.gap, self.mid, released={agent: stood})
        self.waiting.remove(agent)
        return Debt(self.gap, self.mid, {agent})


def _prices(update: Quote | Print) -> tuple[Decimal, ...]:
    return (update.bid, update.ask) if isinstance(update, Quote) else (update.price,)
