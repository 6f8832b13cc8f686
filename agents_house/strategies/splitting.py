"""Splits an action into parts that are one request each, and finds the terms that none of them can use."""

from decimal import Decimal

from msgspec.structs import replace

from agents_house.strategies.actions import CLEARS, PLAN, SIZES, Action, Held, Kind, Portfolio, Prices, find_market
from app.engine.money import ONE

# A position is worth a little more or less than the size that opened it, and closing by that size must leave no crumbs.
_NEARLY_ALL = Decimal("0.98")
_PERCENT = Decimal("0.01")

_CHANGES = ("stop", *PLAN, *CLEARS)
_WAITING = ("price", "type", "expires_in")
_CLOSE_AMOUNTS = ("fraction", "qty", "size", "notional")
_ENTRY = (*SIZES, "stop", "stop_pct", *PLAN, *_WAITING, "max_risk", "reverse", "oco")
_TERMS: dict[Kind, tuple[str, ...]] = {
    "open_long": _ENTRY,
    "open_short": _ENTRY,
    "add": (*SIZES, "stop", *_WAITING),
    "close": _CLOSE_AMOUNTS,
    "amend": _CHANGES,
    "cancel": ("order_id",),
    "alert": ("price", "above", "below"),
}
_ORDER_TERMS = ("order_id", *SIZES, *_WAITING, "stop_pct", "max_risk", *_CHANGES)


def split(action: Action, portfolio: Portfolio, prices: Prices) -> tuple[list[Action], list[str]]:
    """The parts, and the names of the terms that they leave unused."""
    market = find_market(action.market, portfolio.held)
    held = None if market is None else portfolio.held[market]
    used = set()
    if action.type == "market":
        # It is what happens anyway, and it leaves a price nothing to do.
        asked, action = action, replace(action, type=None, price=None)
        used.add("type")
    else:
        asked = action
    if action.kind == "close_all":
        parts = [replace(action.only(_CLOSE_AMOUNTS), kind="close", market=each) for each in portfolio.held]
        parts += [replace(action.only(()), kind="cancel", order_id=order.id) for order in portfolio.waiting]
        parts = parts or [action.only(())]
    elif action.kind == "cancel" and action.order_id is None:
        parts = [replace(action.only(()), order_id=each) for each in _order_ids(action, portfolio)] or [action.only(())]
    elif action.kind in ("hold", "amend"):
        parts = [_amend(action, held, portfolio)]
        used.update(_CHANGES, ["order_id"])
    else:
        parts = [_said_once(action.only(_TERMS.get(action.kind, ())))]
        price = prices.get(market or "")
        stays_open = held and action.kind == "close" and share_closed(action, held, portfolio, price) < 1
        if stays_open or (held and action.kind == "add"):
            changes = action.only(set(_CHANGES).difference(parts[0].terms))
            used.update(changes.terms)
            parts += [each] if (each := _amend(replace(changes, kind="hold"), held, portfolio)).terms else []
    used.update(*(part.terms for part in parts))
    return parts, [name for name in asked.terms if name not in used]


def share_closed(action: Action, held: Held, portfolio: Portfolio, price: Decimal | None) -> Decimal:
    """The share of the position that a close asks for. It is outside 0 to 1 if the amount makes no sense."""
    name = next((each for each in _CLOSE_AMOUNTS if getattr(action, each) is not None), None)
    if name is None or (name == "size" and action.size == 0):
        return ONE
    amount: Decimal = getattr(action, name)
    if not amount.is_finite():
        return -ONE
    if name == "fraction":
        return amount
    if name == "qty":
        return min(amount / held.qty, ONE)
    price = price or held.entry_price
    value = amount * portfolio.equity if name == "size" else amount
    if value >= _NEARLY_ALL * held.qty * min(price, held.entry_price):
        return ONE
    # The league rounds down to a step, so a hair under half would close a whole step less than half.
    share = value / (held.qty * price)
    return share.quantize(_PERCENT) if share > _PERCENT else share


def _amend(action: Action, held: Held | None, portfolio: Portfolio) -> Action:
    """Of the position, or else of the market's one waiting order. A hold that changes nothing stays a hold."""
    order_ids = _order_ids(action, portfolio)
    order_id = action.order_id or (order_ids[0] if held is None and len(order_ids) == 1 else None)
    current = held if order_id is None else next((each for each in portfolio.waiting if each.id == order_id), None)
    wanted = _ORDER_TERMS if order_id and action.kind == "amend" else _CHANGES
    repeated = {name for name in ("stop", "target") if current and getattr(action, name) == getattr(current, name)}
    changes = action.only(set(wanted) - repeated - {"order_id"})
    if not changes.terms and (action.kind == "hold" or action.terms.keys() & repeated):
        return replace(changes, kind="hold")
    return replace(changes, kind="amend", order_id=order_id)


def _order_ids(action: Action, portfolio: Portfolio) -> list[str]:
    market = find_market(action.market, (order.market for order in portfolio.waiting))
    return [order.id for order in portfolio.waiting if order.market == market]


def _said_once(action: Action) -> Action:
    """Drops what only restates a plainer term, such as the author's estimate of the risk beside a size."""
    terms = action.terms
    if action.kind == "close":
        return action.only([name for name in _CLOSE_AMOUNTS if name in terms][:1])
    restated = {"risk", "risk_pct"} if terms.keys() & {"size", "qty", "notional"} else set()
    restated |= {"stop_pct"} if "stop" in terms else set()
    restated |= {"target"} if action.target in action.targets else set()
    return action.only(terms.keys() - restated)
