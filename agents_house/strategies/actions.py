"""The types in which strategies and models decide: a decision is a list of actions."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from app.contract.account import AccountView
from app.contract.snapshot import SnapshotView
from app.engine.orders import Direction
from app.engine.prices import market_key, split_market
from app.engine.times import from_rfc3339

Kind = Literal["open_long", "open_short", "add", "close", "hold"]
# The latest price in each market that may be traded, by keys such as `bybit:BTCUSDT`.
Prices = Mapping[str, Decimal]

_OPPOSITES: dict[Kind, Kind] = {"open_long": "open_short", "open_short": "open_long"}


class Action(Struct, frozen=True, omit_defaults=True):
    """`size` is the value to open or add, as a share of equity: 0.5 is half. A close is of the whole position."""

    kind: Kind
    market: str = ""
    confidence: float = 1.0
    size: Decimal | None = None
    stop: Decimal | None = None
    target: Decimal | None = None
    strategy: str | None = None
    reasoning: str | None = None

    @property
    def opens(self) -> bool:
        return self.kind in _OPPOSITES


class Held(Struct, frozen=True):
    """An open position."""

    id: str
    side: Direction | str
    qty: Decimal
    entry_price: Decimal
    stop: Decimal
    opened_ms: int


class Portfolio(Struct, frozen=True):
    """An account as a decision sees it. The `_room` fields are what the league's limits still allow."""

    equity: Decimal
    held: Mapping[str, Held]
    value_room: Decimal
    position_room: int

    @classmethod
    def of(cls, account: AccountView, fixed: Prices | None = None) -> Self:
        """Positions are valued at the `fixed` prices of a contest's cycle, as the league values them for its limits."""
        held = {
            market_key(each.venue, each.symbol): Held(
                each.id, each.side, each.qty, each.entry_price, each.stop, from_rfc3339(each.opened_at)
            )
            for each in account.positions
        }
        equity = account.equity
        for market, position in zip(held, account.positions, strict=True):
            if fixed and market in fixed:
                move = (fixed[market] - position.entry_price) * position.qty
                equity += (move if position.side == "long" else -move) - position.open_pnl
        return cls(equity, held, account.limits.leverage, account.limits.positions)


def find_market(written: str, markets: Iterable[str]) -> str | None:
    """The market that a key or a symbol names. `BTC` also finds `BTCUSDT` or `BTC/USD`. The first that fits wins."""
    wanted = _folded(written.strip())
    known = list(markets)
    for spelling in (wanted, f"{wanted}USDT", f"{wanted}USD"):
        for market in known:
            if spelling in (_folded(market), _folded(split_market(market)[1])):
                return market
    return None


def _folded(name: str) -> str:
    return name.upper().replace("/", "")


def cycle_prices(snapshot: SnapshotView) -> dict[str, Decimal]:
    """The prices at which a contest's orders fill in this cycle. Closed and context markets have none."""
    return {
        market_key(card.venue, card.symbol): card.price for card in snapshot.scorecards if card.tradable and card.price
    }


def reverse(actions: Iterable[Action], prices: Prices) -> list[Action]:
    """Longs and shorts swap, with stop and target mirrored about the price. Vet the result as any other decision."""
    return [_reversed(action, prices) if action.opens else action for action in actions]


def _reversed(action: Action, prices: Prices) -> Action:
    swapped = replace(action, kind=_OPPOSITES[action.kind])
    if (market := find_market(action.market, prices)) is None:
        return swapped
    stop, target = (None if level is None else 2 * prices[market] - level for level in (action.stop, action.target))
    return replace(swapped, stop=stop, target=target)
