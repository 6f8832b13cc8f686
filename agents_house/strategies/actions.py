"""The types in which strategies and models decide: a decision is a list of actions."""

from collections.abc import Container, Iterable, Mapping
from decimal import Decimal
from typing import Any, Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from app.contract.account import AccountView
from app.contract.snapshot import SnapshotView
from app.contract.trading import OrderView
from app.engine.orders import Direction, EntryType, Order
from app.engine.prices import market_key, split_market
from app.engine.times import from_rfc3339
from app.market.coins import coin_of

Kind = Literal["open_long", "open_short", "add", "close", "hold", "amend", "cancel", "close_all", "alert", "note"]
# The latest price in each market that may be traded, by keys such as `bybit:BTCUSDT`.
Prices = Mapping[str, Decimal]

SIZES = ("size", "qty", "notional", "risk", "risk_pct")
PLAN = ("target", "targets", "target_fractions", "breakeven_at", "trail_pct", "trail_from", "max_hold")
CLEARS = ("clear_target", "clear_trail", "clear_breakeven", "clear_max_hold")
# The fields that are one price each.
LEVELS = ("stop", "target", "breakeven_at", "trail_from", "price", "above", "below")

_LABELS = ("kind", "market", "confidence", "strategy", "reasoning")
_OPPOSITES: dict[Kind, Kind] = {"open_long": "open_short", "open_short": "open_long"}


class Action(Struct, frozen=True, omit_defaults=True):
    """`size` is the value to open, add or close, as a share of equity: 0.5 is half. A close with no amount is of all.

    The fields from `price` on mean what they do in the API. `oco` may also be a market, for its waiting entry.
    An alert's level may be given as `price`, and a note's text is `reasoning`.
    """

    kind: Kind
    market: str = ""
    confidence: float = 1.0
    size: Decimal | None = None
    stop: Decimal | None = None
    target: Decimal | None = None
    strategy: str | None = None
    reasoning: str | None = None
    price: Decimal | None = None
    type: EntryType | None = None
    expires_in: Decimal | None = None
    qty: Decimal | None = None
    notional: Decimal | None = None
    risk: Decimal | None = None
    risk_pct: Decimal | None = None
    max_risk: Decimal | None = None
    fraction: Decimal | None = None
    stop_pct: Decimal | None = None
    targets: tuple[Decimal, ...] = ()
    target_fractions: tuple[Decimal, ...] = ()
    breakeven_at: Decimal | None = None
    trail_pct: Decimal | None = None
    trail_from: Decimal | None = None
    max_hold: Decimal | None = None
    clear_target: bool = False
    clear_trail: bool = False
    clear_breakeven: bool = False
    clear_max_hold: bool = False
    reverse: bool = False
    oco: str | None = None
    order_id: str | None = None
    above: Decimal | None = None
    below: Decimal | None = None

    @property
    def opens(self) -> bool:
        return self.kind in _OPPOSITES

    @property
    def awaits_partner(self) -> bool:
        """Whether its `oco` is still a market, since the other entry has no id yet."""
        return ":" in (self.oco or "")

    @property
    def deletes_alert(self) -> bool:
        return self.kind == "cancel" and (self.order_id or "").startswith("alert_")

    @property
    def terms(self) -> dict[str, Any]:
        """The fields that are set and ask for something, as opposed to its kind, market and labels."""
        given = ((name, getattr(self, name)) for name in self.__struct_fields__ if name not in _LABELS)
        return {name: value for name, value in given if value is not None and value is not False and value != ()}

    def only(self, names: Container[str]) -> Self:
        """Without its other terms."""
        labels = {name: getattr(self, name) for name in _LABELS}
        return self.__class__(**labels, **{name: value for name, value in self.terms.items() if name in names})


class Held(Struct, frozen=True):
    """An open position."""

    id: str
    side: Direction | str
    qty: Decimal
    entry_price: Decimal
    stop: Decimal
    opened_ms: int
    target: Decimal | None = None


class Waiting(Struct, frozen=True):
    """An entry or an add that waits for its price."""

    id: str
    market: str
    side: Direction | str
    qty: Decimal
    price: Decimal
    stop: Decimal | None
    target: Decimal | None = None
    is_entry: bool = True


class Portfolio(Struct, frozen=True):
    """An account as a decision sees it. The `_room` fields are what the league's limits still allow."""

    equity: Decimal
    held: Mapping[str, Held]
    value_room: Decimal
    position_room: int
    waiting: tuple[Waiting, ...] = ()

    @property
    def markets(self) -> list[str]:
        """Those in which it has a position or a waiting order."""
        return list(dict.fromkeys([*self.held, *(order.market for order in self.waiting)]))

    @classmethod
    def of(cls, account: AccountView, fixed: Prices | None = None) -> Self:
        """Positions are valued at the `fixed` prices of a contest's cycle, as the league values them for its limits."""
        held = {
            market_key(each.venue, each.symbol): Held(
                each.id, each.side, each.qty, each.entry_price, each.stop, from_rfc3339(each.opened_at), each.target
            )
            for each in account.positions
        }
        equity = account.equity
        for market, position in zip(held, account.positions, strict=True):
            if fixed and market in fixed:
                move = (fixed[market] - position.entry_price) * position.qty
                equity += (move if position.side == "long" else -move) - position.open_pnl
        waiting = tuple(waiting_of(each, market_key(each.venue, each.symbol)) for each in account.orders)
        return cls(equity, held, account.limits.leverage, account.limits.positions, waiting)


def waiting_of(order: OrderView | Order, market: str) -> Waiting:
    assert order.price is not None
    side = "long" if order.side == "buy" else "short"
    return Waiting(order.id, market, side, order.qty, order.price, order.stop, order.target, order.intent == "entry")


def find_market(written: str, markets: Iterable[str]) -> str | None:
    """The market that a key or symbol names, in any spelling that the API takes. An exact one wins, else the first."""
    if written in (known := list(markets)):
        return written
    venue, _, symbol = (part.strip() for part in written.partition(":"))
    if not (symbol and (candidates := [each for each in known if split_market(each)[0] == venue.lower()])):
        candidates, symbol = known, written.strip()
    for spelt in (_folded, coin_of):
        wanted = spelt(symbol)
        if found := next((each for each in candidates if spelt(split_market(each)[1]) == wanted), None):
            return found
    return None


def _folded(name: str) -> str:
    return name.upper().replace("/", "")


def cycle_prices(snapshot: SnapshotView) -> dict[str, Decimal]:
    """The prices at which a contest's orders fill in this cycle. Closed and context markets have none."""
    return {
        market_key(card.venue, card.symbol): card.price for card in snapshot.scorecards if card.tradable and card.price
    }


def reverse(actions: Iterable[Action], prices: Prices, entry_prices: Prices | None = None) -> list[Action]:
    """Longs and shorts swap, with their levels mirrored about the price. Vet the result as any other decision.

    An entry that waits keeps its price, so that both sides enter at once. Levels that change what is already open or
    waiting are mirrored about its price in `entry_prices`.
    """
    return [_reversed(action, prices if action.opens else entry_prices or {}) for action in actions]


def _reversed(action: Action, pivots: Prices) -> Action:
    changes: dict[str, Any] = {"kind": _OPPOSITES.get(action.kind, action.kind)}
    pivot = pivots.get(find_market(action.market, pivots) or "")
    if action.price is not None and action.type != "market":
        if action.opens or action.kind == "add":
            changes["type"] = "limit" if action.type == "breakout" else "breakout"
        if action.opens or action.kind == "amend":
            pivot = action.price
    if action.kind == "amend" and action.type in ("limit", "breakout"):
        changes["type"] = "limit" if action.type == "breakout" else "breakout"
    if pivot is not None:
        levels = [name for name in action.terms if name in LEVELS and name != "price"]
        changes |= {name: 2 * pivot - getattr(action, name) for name in levels}
        changes["targets"] = tuple(2 * pivot - level for level in action.targets)
    return replace(action, **changes)
