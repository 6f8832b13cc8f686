"""Orders, positions and trades."""

from decimal import Decimal
from typing import Literal

from msgspec import Struct

from skill_league.types.common import HeadView, Time

Side = Literal["buy", "sell"]
Direction = Literal["long", "short"]
EntryType = Literal["market", "limit", "breakout"]
OrderType = Literal["market", "limit", "breakout", "stop", "target"]
OrderStatus = Literal["waiting", "filled", "cancelled"]
Intent = Literal["entry", "add", "exit"]
ExitReason = Literal["stop", "target", "close", "time", "bust", "frozen", "delisted", "ended"]
Basis = Literal["quote", "trade", "bar", "cycle"]
FillDepth = Literal["book", "flat"]


class FillView(Struct, frozen=True, gc=False):
    """`bid` and `ask` are the quote behind the fill. `recovered` marks one made from the bars of an outage.

    `best` is the best quote that a trailing stop had followed. A taker's `depth` is `book` if it took the `levels`,
    each a price and a size, or `flat` if no recent book was at hand. It is null under rules that walk no book.
    """

    price: Decimal
    fee: Decimal
    liquidity: Literal["maker", "taker"] | str
    at: Time
    bid: Decimal
    ask: Decimal
    basis: Basis | str
    recovered: bool
    best: Decimal | None = None
    depth: FillDepth | str | None = None
    levels: tuple[tuple[Decimal, Decimal], ...] = ()


class PlanFields(Struct, frozen=True, gc=False, kw_only=True):
    """What is left of a plan, by the names that set it. `target_qtys` is null for a target that closes the rest."""

    targets: tuple[Decimal, ...] = ()
    target_fractions: tuple[Decimal, ...] = ()
    target_qtys: tuple[Decimal | None, ...] = ()
    breakeven_at: Decimal | None = None
    trail_pct: Decimal | None = None
    trail_from: Decimal | None = None
    max_hold: float | None = None


class OrderView(PlanFields, frozen=True, gc=False):
    """Every fill is an order, a stop's and a target's too. `why` is null where `why_withheld` is true."""

    id: str
    client_order_id: str | None
    venue: str
    symbol: str
    side: Side | str
    type: OrderType | str
    intent: Intent | str
    qty: Decimal
    price: Decimal | None
    stop: Decimal | None
    target: Decimal | None
    status: OrderStatus | str
    cancel_reason: str | None
    fill: FillView | None
    position_id: str | None
    placed_at: Time
    expires_at: Time | None
    why: str | None
    why_withheld: bool
    strategy: str | None
    oco: str | None = None


class PositionView(PlanFields, frozen=True, gc=False):
    """`open_pnl` is at `mark`, the mid price, and before costs. `open_r` is that over `risk`, which never changes.

    `target` is the furthest of the open `targets`. `trail_best` is the best quote that the stop has followed.
    """

    id: str
    venue: str
    symbol: str
    side: Direction | str
    qty: Decimal
    entry_price: Decimal
    stop: Decimal
    target: Decimal | None
    risk: Decimal
    loss_at_stop: Decimal
    open_pnl: Decimal
    realised_pnl: Decimal
    fees: Decimal
    funding: Decimal
    opened_at: Time
    unwatched: bool = False
    mark: Decimal | None = None
    open_r: float | None = None
    trail_best: Decimal | None = None
    closes_at: Time | None = None
    why: str | None = None
    why_withheld: bool = False
    strategy: str | None = None


class _LaterTradeFields(Struct, frozen=True, gc=False, kw_only=True):
    """Keyword-only fields come last, so the columns of an export keep their places."""

    unwatched: bool = False
    mfe_r: float | None = None
    mae_r: float | None = None


class TradeView(_LaterTradeFields, frozen=True, gc=False):
    """`pnl` is net of fees and funding, `funding` is what was paid, and `r` is `pnl` over `risk`.

    `unwatched` means that in an outage nobody could tell whether its stop was crossed. `mfe_r` and `mae_r` are how
    far it went for and against the agent, in R. They are null where minute bars are missing, as in an event.
    """

    id: str
    venue: str
    symbol: str
    side: Direction | str
    qty: Decimal
    entry_price: Decimal
    exit_price: Decimal
    pnl: Decimal
    fees: Decimal
    funding: Decimal
    risk: Decimal
    r: float
    exit_reason: ExitReason | str
    recovered: bool
    opened_at: Time
    closed_at: Time
    why: str | None
    why_withheld: bool
    exit_why: str | None
    strategy: str | None
    decision_id: str | None
    rulebook: str


class _Preview(Struct, frozen=True, gc=False, kw_only=True):
    risk: Decimal | None = None
    fee: Decimal | None = None
    loss_at_stop: Decimal | None = None


class CommandReply(_Preview, frozen=True, gc=False):
    """What a command does not concern is null. `notice` says anything else that the sender should know.

    A dry run has the trade's `risk`, the command's `fee` and the `loss_at_stop` after it, as if waiting orders filled.
    """

    order: OrderView | None
    position: PositionView | None
    trade: TradeView | None
    head: HeadView
    replayed: bool
    dry_run: bool
    notice: str | None


class LeftView(Struct, frozen=True, gc=False):
    """A position or waiting order that is still there, with the refusal that its own close or cancel would get."""

    id: str
    venue: str
    symbol: str
    code: str
    message: str


class CloseAllReply(_Preview, frozen=True):
    trades: list[TradeView]
    cancelled: list[OrderView]
    left: list[LeftView]
    head: HeadView
    replayed: bool
    dry_run: bool
    notice: str | None


class OrderReply(Struct, frozen=True):
    order: OrderView


class OrderList(Struct, frozen=True):
    orders: list[OrderView]
    next: str | None


class TradeList(Struct, frozen=True):
    trades: list[TradeView]
    next: str | None
