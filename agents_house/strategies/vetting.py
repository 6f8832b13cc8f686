"""The checks that a decision passes before any order is sent. The league then applies its own."""

from collections.abc import Iterable, Sequence
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from agents_house.strategies.actions import SIZES, Action, Portfolio, Prices, find_market
from agents_house.strategies.splitting import share_closed, split
from app.contract.fields import shown
from app.engine.money import ZERO, plain

# The league rounds the equity and the room that it shows, so a size that takes all the room can seem a hair too large.
_ROUNDING = Decimal("0.00001")
_REMOVED_BY = {"trail_pct": "clear_trail", "breakeven_at": "clear_breakeven", "max_hold": "clear_max_hold"}
_FIRST = ("close", "close_all", "cancel")


class Guardrails(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """`max_size` bounds one position's value, as a share of equity. The two switches apply within one decision."""

    min_confidence: float = 0.6
    max_size: Decimal | None = None
    one_new_position: bool = False
    no_reopening: bool = False


class Rejection(Struct, frozen=True):
    """With `is_partial`, the cause is about some of the action's terms, and the rest went ahead."""

    action: Action
    cause: str
    is_partial: bool = False


class Vetted(Struct, frozen=True):
    """`accepted` has closes and cancels first. Each is one request, and has its market's exact key."""

    accepted: list[Action]
    rejected: list[Rejection]


class _Unsound(Exception):
    pass


def vet(actions: Iterable[Action], portfolio: Portfolio, prices: Prices, guardrails: Guardrails) -> Vetted:
    """Each action is judged as if those accepted before it had been carried out."""
    ordered = sorted(actions, key=lambda action: action.kind not in _FIRST)
    plan = _Plan(portfolio, prices, guardrails, [action for action in ordered if action.opens])
    for action in ordered:
        parts, unused = split(action, portfolio, prices)
        if [part for part in parts if plan.take(part)] and unused:
            cause = f"This {action.kind.replace('_', ' ')} has no use for {', '.join(unused)}."
            plan.vetted.rejected.append(Rejection(action, cause, is_partial=True))
    return plan.vetted


class _Plan:
    def __init__(self, portfolio: Portfolio, prices: Prices, guardrails: Guardrails, entries: Sequence[Action]) -> None:
        self.vetted = Vetted([], [])
        self._portfolio, self._prices, self._guardrails, self._entries = portfolio, prices, guardrails, entries
        self._equity, self._value_room = portfolio.equity, portfolio.value_room
        self._position_room = portfolio.position_room
        self._held = dict(portfolio.held)
        self._waiting = {order.id: order for order in portfolio.waiting}
        self._values = {
            market: held.qty * prices.get(market, held.entry_price) for market, held in portfolio.held.items()
        }
        self._closed: set[str] = set()
        self._opened: dict[str, Action] = {}

    def take(self, action: Action) -> bool:
        try:
            self.vetted.accepted.append(self._checked(action))
        except _Unsound as cause:
            self.vetted.rejected.append(Rejection(action, str(cause)))
            return False
        return True

    def _checked(self, action: Action) -> Action:
        if action.kind == "hold" or (action.kind == "note" and action.reasoning):
            return action
        if action.kind in ("note", "close_all"):
            raise _Unsound("A note needs its text." if action.kind == "note" else "There is nothing to close.")
        if action.deletes_alert:
            return action
        if action.order_id is not None:
            return self._change_order(action)
        # A position can be closed even where there is no price to open one at.
        market = None if action.opens else find_market(action.market, self._held)
        if (market := market or find_market(action.market, self._prices)) is None:
            raise _Unsound(f"There is no market {shown(action.market)}.")
        action = replace(action, market=market)
        if action.opens:
            return self._open(action)
        if action.kind == "alert":
            return self._alert(action)
        if action.kind == "cancel":
            raise _Unsound(f"No order is waiting in {market}.")
        if (held := self._held.get(market)) is None:
            raise _Unsound(f"There is no position in {market}.")
        if action.kind == "add":
            self._add_risk(action, action.stop or held.stop, is_long=held.side == "long")
            return action
        return self._amend(action, is_long=held.side == "long") if action.kind == "amend" else self._close(action)

    def _alert(self, action: Action) -> Action:
        if len(action.terms) != 1:
            raise _Unsound("An alert needs one price.")
        if (level := action.price) is None:
            return action
        now = self._entry_price(replace(action, price=None))
        return replace(action, price=None, **{"above" if level.is_nan() or level > now else "below": level})

    def _close(self, action: Action) -> Action:
        market, held = action.market, self._held[action.market]
        share = share_closed(action, held, self._portfolio, self._prices.get(market))
        if not 0 < share <= 1:
            raise _Unsound("The amount to close must be above zero, and a fraction at most 1.")
        self._value_room += share * self._values[market]
        self._values[market] *= 1 - share
        if share < 1:
            return action if action.qty is not None else replace(action.only(()), fraction=share)
        del self._held[market]
        self._position_room += 1
        self._closed.add(market)
        return action.only(())

    def _amend(self, action: Action, *, is_long: bool) -> Action:
        """A level on the wrong side is left out, so that a bad target does not keep a stop from moving."""
        terms = action.terms
        faults = {
            part: f"A {part} of 0 removes nothing. Use {switch}."
            for part, switch in _REMOVED_BY.items()
            if terms.get(part) == 0
        }
        for name in [each for each in ("stop", "target", "targets") if each in terms and action.market in self._prices]:
            levels = action.targets if name == "targets" else [terms[name]]
            try:
                for level in levels:
                    _check_level(
                        name.removesuffix("s"), level, self._prices[action.market], above=is_long != (name == "stop")
                    )
            except _Unsound as cause:
                faults[name] = str(cause)
        left_out = {*faults, "target_fractions"} if "targets" in faults else faults.keys()
        if not (sound := action.only(terms.keys() - left_out)).terms:
            raise _Unsound(" ".join(faults.values()) or "It has nothing to change.")
        self.vetted.rejected.extend(Rejection(action, cause, is_partial=True) for cause in faults.values())
        return sound

    def _change_order(self, action: Action) -> Action:
        if (order := self._waiting.get(action.order_id or "")) is None:
            raise _Unsound(f"No order {shown(action.order_id)} is waiting.")
        action = replace(action, market=order.market)
        if action.kind == "cancel":
            del self._waiting[order.id]
            self._value_room += order.qty * order.price
            self._position_room += order.is_entry
        elif not action.terms.keys().isdisjoint(SIZES):
            value = self._value_of(action, action.price or order.price, action.stop or order.stop)
            self._check_largest(self._values.get(order.market, ZERO) + value)
        return action

    def _open(self, action: Action) -> Action:
        market, is_long = action.market, action.kind == "open_long"
        held, side = self._held.get(market), "long" if is_long else "short"
        if held is None:
            # What it would reverse has gone, perhaps at its stop, and the entry is all that is left to do.
            action = replace(action, reverse=False)
        elif held.side == side or not action.reverse:
            raise _Unsound(f"There is already a {held.side} position in {market}.")
        self._check_rivals(action)
        if self._guardrails.no_reopening and (held or market in self._closed):
            raise _Unsound(f"{market} was closed in this cycle, and may not be reopened in it.")
        if action.oco is not None:
            action = replace(action, oco=self._partner(action))
        if self._guardrails.one_new_position and self._opened and action.oco is None:
            raise _Unsound("Only one position may be opened in a cycle.")
        if self._position_room < 1 and not (held or action.oco):
            raise _Unsound("The account has no room for another position.")
        if action.stop is None and action.stop_pct is None:
            raise _Unsound("An entry needs a stop.")
        if action.target is not None:
            _check_level("target", action.target, self._entry_price(action), above=is_long)
        self._add_risk(action, action.stop, is_long=is_long)
        self._position_room -= not (held or action.oco)
        self._held.pop(market, None)
        self._opened[market] = action
        return action

    def _check_rivals(self, action: Action) -> None:
        """Two entries in one market must be a pair that waits. Of opposite ones at the market, neither is preferred."""
        same = [each for each in self._entries if find_market(each.market, self._prices) == action.market]
        if len({each.kind for each in same if each.price is None}) > 1:
            raise _Unsound(f"The decision goes both long and short in {action.market}.")
        if action.market in self._opened and action.oco is None:
            raise _Unsound(f"There is already an entry in {action.market} in this decision.")

    def _partner(self, action: Action) -> str | None:
        """The id of the waiting entry that `oco` names, or the market of one that this decision has just placed."""
        if (written := action.oco or "") in self._waiting:
            return written
        market = find_market(written, self._prices)
        if market in self._opened and self._opened[market].price is not None:
            return market
        entries = [each for each in self._waiting.values() if each.market == market and each.is_entry]
        if len(entries) == 1:
            return entries[0].id
        # Each of a pair may name the other. The second makes the link.
        mutual = [each for each in self._entries if each.oco and find_market(each.market, self._prices) == market]
        if len(mutual) > (market == action.market):
            return None
        raise _Unsound(f"Its oco, {shown(written)}, names no waiting entry.")

    def _entry_price(self, action: Action) -> Decimal:
        if action.market not in self._prices:
            raise _Unsound(f"There is no price for {action.market}.")
        if action.price is None and action.type is not None:
            raise _Unsound(f"A {action.type} order needs a price.")
        if action.price is not None and not (action.price.is_finite() and action.price > 0):
            raise _Unsound("The price must be above zero.")
        return action.price or self._prices[action.market]

    def _add_risk(self, action: Action, stop: Decimal | None, *, is_long: bool) -> None:
        market, price, least = action.market, self._entry_price(action), self._guardrails.min_confidence
        if not least <= action.confidence <= 1:
            raise _Unsound(f"The confidence is {action.confidence:g}, and must be from {least:g} to 1.")
        if action.stop is not None:
            _check_level("stop", action.stop, price, above=not is_long)
        value = self._value_of(action, price, stop)
        before = self._values.get(market, ZERO)
        # A reversed position makes room, and of a pair only the larger counts.
        freed = before if action.opens else ZERO
        if action.oco is None and (self._equity <= 0 or value > self._value_room + freed + _ROUNDING):
            raise _Unsound(
                f"The account has room for ${self._value_room + freed:.2f} more, which is less than this size."
            )
        self._check_largest(before - freed + value)
        self._values[market] = before - freed + value
        self._value_room -= value - freed

    def _value_of(self, action: Action, price: Decimal, stop: Decimal | None) -> Decimal:
        """In dollars. For a size by risk it is a little high, since the league also counts costs."""
        sizes: dict[str, Decimal] = {name: size for name, size in action.terms.items() if name in SIZES}
        if len(sizes) > 1:
            raise _Unsound(f"It needs one size, and has {' and '.join(sizes)}.")
        unit, size = next(iter(sizes.items()), ("size", ZERO))
        if not size.is_finite() or size <= 0:
            raise _Unsound(
                "The size must be a share of equity above zero."
                if unit == "size"
                else f"The {unit} must be above zero."
            )
        dollars = {"size": self._equity, "qty": price, "risk_pct": self._equity / 100}.get(unit, Decimal(1))
        value = min(size, Decimal("1e30")) * dollars
        if not unit.startswith("risk"):
            return value
        distance = (action.stop_pct or ZERO) / 100 if stop is None else abs(stop / price - 1)
        if not (distance.is_finite() and distance > 0):
            raise _Unsound("A size by risk needs a stop away from the price.")
        return value / distance

    def _check_largest(self, value: Decimal) -> None:
        if (largest := self._guardrails.max_size) is not None and value > largest * self._equity:
            raise _Unsound(f"The position would be worth ${value:.2f}; the most is ${largest * self._equity:.2f}.")


def _check_level(name: str, level: Decimal, price: Decimal, *, above: bool) -> None:
    if not level.is_finite() or level <= 0 or (level <= price if above else level >= price):
        side = "above" if above else "above zero and below"
        raise _Unsound(f"The {name} is {shown(level)}, and must be {side} the price, {plain(price)}.")
