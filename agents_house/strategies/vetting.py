"""The checks that a decision passes before any order is sent. The league then applies its own."""

from collections.abc import Iterable
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from agents_house.strategies.actions import Action, Portfolio, Prices, find_market
from app.contract.fields import shown
from app.engine.money import ZERO, plain

# The league rounds the equity and the room that it shows, so a size that takes all the room can seem a hair too large.
_ROUNDING = Decimal("0.00001")


class Guardrails(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """`max_size` bounds one position's value, as a share of equity. The two switches apply within one decision."""

    min_confidence: float = 0.6
    max_size: Decimal | None = None
    one_new_position: bool = False
    no_reopening: bool = False


class Rejection(Struct, frozen=True):
    action: Action
    cause: str


class Vetted(Struct, frozen=True):
    """`accepted` has closes first, and each action's market as its exact key."""

    accepted: list[Action]
    rejected: list[Rejection]


class _Unsound(Exception):
    pass


def vet(actions: Iterable[Action], portfolio: Portfolio, prices: Prices, guardrails: Guardrails) -> Vetted:
    """Each action is judged as if those accepted before it had been carried out."""
    plan = _Plan(portfolio, prices, guardrails)
    vetted = Vetted([], [])
    for action in sorted(actions, key=lambda action: action.kind != "close"):
        try:
            vetted.accepted.append(plan.take(action))
        except _Unsound as cause:
            vetted.rejected.append(Rejection(action, str(cause)))
    return vetted


class _Plan:
    def __init__(self, portfolio: Portfolio, prices: Prices, guardrails: Guardrails) -> None:
        self._equity = portfolio.equity
        self._prices = prices
        self._guardrails = guardrails
        self._value_room = portfolio.value_room
        self._position_room = portfolio.position_room
        self._sides = {market: held.side for market, held in portfolio.held.items()}
        self._values = {
            market: held.qty * prices.get(market, held.entry_price) for market, held in portfolio.held.items()
        }
        self._closed: set[str] = set()
        self._opened: set[str] = set()

    def take(self, action: Action) -> Action:
        if action.kind == "hold":
            return action
        # A position can be closed even where there is no price to open one at.
        market = None if action.opens else find_market(action.market, self._sides)
        if (market := market or find_market(action.market, self._prices)) is None:
            raise _Unsound(f"There is no market {shown(action.market)}.")
        action = replace(action, market=market)
        if action.opens:
            self._open(action)
        elif market not in self._sides or market in self._opened:
            raise _Unsound(f"There is no position in {market}.")
        elif action.kind == "add":
            self._add_risk(action, is_long=self._sides[market] == "long")
        else:
            del self._sides[market]
            self._value_room += self._values.pop(market)
            self._position_room += 1
            self._closed.add(market)
        return action

    def _open(self, action: Action) -> None:
        market, is_long = action.market, action.kind == "open_long"
        if market in self._sides:
            raise _Unsound(f"There is already a {self._sides[market]} position in {market}.")
        if self._guardrails.no_reopening and market in self._closed:
            raise _Unsound(f"{market} was closed in this cycle, and may not be reopened in it.")
        if self._guardrails.one_new_position and self._opened:
            raise _Unsound("Only one position may be opened in a cycle.")
        if self._position_room < 1:
            raise _Unsound("The account has no room for another position.")
        if action.stop is None:
            raise _Unsound("An entry needs a stop.")
        if action.target is not None:
            _check_level("target", action.target, self._prices[market], above=is_long)
        self._add_risk(action, is_long=is_long)
        self._sides[market] = "long" if is_long else "short"
        self._position_room -= 1
        self._opened.add(market)

    def _add_risk(self, action: Action, *, is_long: bool) -> None:
        market, size, least = action.market, action.size, self._guardrails.min_confidence
        if market not in self._prices:
            raise _Unsound(f"There is no price for {market}.")
        if not least <= action.confidence <= 1:
            raise _Unsound(f"The confidence is {action.confidence:g}, and must be from {least:g} to 1.")
        if size is None or not size.is_finite() or size <= 0:
            raise _Unsound("The size must be a share of equity above zero.")
        if action.stop is not None:
            _check_level("stop", action.stop, self._prices[market], above=not is_long)
        if self._equity <= 0 or size > (self._value_room + _ROUNDING) / self._equity:
            raise _Unsound(f"The account has room for ${self._value_room:.2f} more, which is less than this size.")
        value = size * self._equity
        whole, largest = self._values.get(market, ZERO) + value, self._guardrails.max_size
        if largest is not None and whole > largest * self._equity:
            raise _Unsound(f"The position would be worth ${whole:.2f}; the most is ${largest * self._equity:.2f}.")
        self._values[market] = whole
        self._value_room -= value


def _check_level(name: str, level: Decimal, price: Decimal, *, above: bool) -> None:
    if not level.is_finite() or level <= 0 or (level <= price if above else level >= price):
        side = "above" if above else "above zero and below"
        raise _Unsound(f"The {name} is {shown(level)}, and must be {side} the price, {plain(price)}.")
