"""Reads one action of a reply. Whatever is not understood is named, and stops at most this action."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from agents_house.models import values
from agents_house.models import vocabulary as known
from agents_house.models.extraction import Twice
from agents_house.models.values import key_of
from agents_house.strategies.actions import CLEARS, LEVELS, Action, Kind, Prices, find_market
from app.contract.fields import shown
from app.engine.money import ONE
from app.market.coins import coin_of

OWN_STRATEGY = "own"
TAKES_RISK = ("open_long", "open_short", "add")
CLOSES = ("close", "close_all")

_MOST_NAMED = 10
_LONGEST_NAME = 64
# A price this near the market's is the market's, quoted.
_SAME_PRICE = Decimal("0.001")
# No account holds ten times its equity, so on a close such a size is a percentage or a quantity.
_LARGEST_SIZE = 10
_CLOSE_AMOUNTS = ("size", "qty", "notional", "fraction", "price", "limit_price")
# Every other field is a price.
_READERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("notional", "risk", "max_risk"), values.dollars),
    **dict.fromkeys(("risk_pct", "equity_pct", "target_pct"), values.percent),
    **dict.fromkeys(("stop_pct", "trail_pct"), values.distance_pct),
    **dict.fromkeys(("max_hold", "expires_in"), values.seconds),
    **dict.fromkeys(("reverse", *CLEARS), values.flag),
    **dict.fromkeys(("market", "venue", "oco", "order_id"), partial(values.text, most=_LONGEST_NAME)),
    "qty": values.number,
    "size": values.multiple,
    "fraction": values.share,
    "confidence": lambda value: float(values.share(value)),
    "target_fractions": lambda value: tuple(map(values.share, _listed(value))),
    "type": lambda value: _chosen(value, known.ORDER_TYPES),
    "side": lambda value: _chosen(value, known.SIDES),
    "action": lambda value: known.verb_of(value) or _chosen(value, known.VERBS),
    "strategy": lambda value: "-".join(values.words(values.text(value)))[:_LONGEST_NAME] or OWN_STRATEGY,
}


class Step(Struct, frozen=True):
    """An action, and the side of the position that its words imply, such as long for SELL.

    `is_partial` means that its verb is one such as REDUCE, which does not close everything.
    """

    action: Action
    presumes: str | None = None
    is_partial: bool = False


class _Dropped(Exception):
    pass


class ActionReader:
    def __init__(self, fields: Any, prices: Prices, held: Mapping[str, str]) -> None:
        self.causes: list[str] = []
        self._prices, self._held = prices, held
        self._written: dict[str, list[Any]] = {}
        self._unknown: list[str] = []
        flat = list(flat_fields(fields if isinstance(fields, dict) else {}))
        self.has_action = has_action = any(key_of(name) == "action" for name, _ in flat)
        self._switched_off = [name for name, value in flat if known.is_switched_off(name, value)]
        self._given = dict(flat)
        self._saying_partial: list[str] = []
        for name, value in flat:
            meaning = known.field_of(name, value)
            if meaning in ("price", "entry_price", "exit_price") and key_of(value) in known.AT_THE_MARKET:
                meaning, value = "type", "market"
            # Beside an action, a signal is only an opinion. A risk may be a rating, such as "low".
            is_opinion = meaning == "action" and has_action and key_of(name) != "action"
            if (meaning in (None, "type") or is_opinion) and known.says_partial(name, value):
                self._saying_partial.append(name)
            elif meaning != "action" and values.is_absent(value):
                continue
            elif meaning is None or is_opinion or (meaning == "risk" and not any(map(str.isdigit, str(value)))):
                self._unknown.append(name)
            else:
                self._written.setdefault(meaning, []).append(value)
        self.has_verb = any(map(known.verb_of, self._written.get("action", [])))
        words = (self._written.get(name, [""])[0] for name in ("action", "market"))
        self._name = values.line(" ".join(each for each in words if isinstance(each, str)), 100) or "an action"

    def read(self) -> Step | None:
        try:
            step = self._step()
        except _Dropped as cause:
            step = None
            self.causes.append(f"Dropped {self._name}: {cause}")
        if self._unknown:
            self.causes.append(f"Not understood in {self._name}: {quoted_names(self._unknown)}.")
        return step

    def _step(self) -> Step:
        if self._switched_off:
            raise _Dropped(f"Its {quoted_names(self._switched_off)} is false.")
        for written in filter(known.verb_of, self._written.get("action", [])):
            if "limit" in values.words(written):
                self._written.setdefault("type", []).append("limit")
            if percent := known.PERCENT_IN_VERB.search(written[:100]):
                self._written.setdefault("size", []).append(percent[0])
        if (verb := self._take("action", is_vital=True)) is None:
            raise _Dropped("It does not say what to do.")
        kind, presumes = self._kind(verb)
        if kind not in CLOSES:
            self._unknown += self._saying_partial
        elif self._saying_partial:
            verb = replace(verb, is_partial=True)
        if verb.is_partial and any(str(each) in ("1", "1.0") for each in self._written.get("fraction", ())):
            raise _Dropped("It is a partial close of 1, which could be 1% or all.")
        market = self._market(kind)
        if kind == "close" and market.lower() in ("all", "*"):
            kind, market = "close_all", ""
        near = self._prices.get(find_market(market, self._prices) or "")
        self._strip_units(kind, market)
        self._rename(kind, verb)
        reasoning = self._reasoning()
        fields: dict[str, Any] = {"confidence": 0.0, "strategy": OWN_STRATEGY}
        for name in list(self._written):
            # An entry is made as it was meant or not at all. Junk in a field that a close does not need is harmless.
            is_vital = name != "strategy" if kind in TAKES_RISK else kind in CLOSES and name in _CLOSE_AMOUNTS
            if (value := self._take(name, is_vital=is_vital, near=near)) is not None:
                fields[name] = value
        self._check_unknown("close" if kind in CLOSES and market else kind)
        if "equity_pct" in fields and fields.setdefault("size", size := fields.pop("equity_pct") / 100) != size:
            raise _Dropped("It gives two sizes.")
        is_long = self._held.get(market) == "long" if kind == "add" else kind == "open_long"
        self._settle_price(fields, kind, near, is_long=is_long)
        if percent := fields.pop("target_pct", None):
            if not (entry := fields.get("price", near)):
                raise _Dropped("Its target is a percentage, and its market has no price.")
            fields["target"] = entry * (1 + (abs(percent) if is_long else -abs(percent)) / 100)
        if kind in CLOSES:
            kind = _settle_close(fields, verb, kind, market)
        return Step(Action(kind, market, reasoning=reasoning, **fields), presumes, verb.is_partial)

    def _kind(self, verb: known.Verb) -> tuple[Kind, str | None]:
        opens = {"open_long": "long", "open_short": "short"}
        is_entry = verb.kind is None or verb.kind in opens
        if not is_entry and key_of(self._written.get("side", [""])[0]) in ("buy", "sell"):
            # It may be the side of the order or of the position.
            del self._written["side"]
            self._unknown.append("side")
        side, implied = self._take("side", is_vital=is_entry), opens.get(verb.kind or "", verb.presumes)
        if side and implied and side != implied:
            raise _Dropped(f"Its action is for a {implied} position, and its side is {side}.")
        if verb.kind is not None:
            return verb.kind, None if is_entry else side or implied
        if side is None:
            raise _Dropped("It does not say whether to go long or short.")
        return "open_long" if side == "long" else "open_short", None

    def _market(self, kind: Kind) -> str:
        """Its key, or as written if there is no such market. It may be left out where it could only be one."""
        held = {} if kind in ("open_long", "open_short", "alert") else self._held
        venue = self._take("venue", is_vital=True)

        def found(written: Any) -> Any:
            if isinstance(written, str) and venue and not written.lower().startswith(f"{venue.lower()}:"):
                written = f"{venue}:{written}"
            return isinstance(written, str) and (find_market(written, held) or find_market(written, self._prices))

        self._written["market"] = [found(each) or each for each in self._written.get("market", [])]
        if (market := self._take("market", is_vital=True)) is not None:
            return str(market if found(market) or not venue else f"{venue}:{market}")
        if kind == "close_all" and venue and not all(each.startswith(f"{venue.lower()}:") for each in held):
            raise _Dropped("It names a venue, and would close the positions on others too. Close each by its market.")
        needs_one = not self._written.keys().isdisjoint(LEVELS) if kind == "hold" else kind not in ("close_all", "note")
        # A field that is not understood may name another.
        is_unnamed, only = not self._unknown and "order_id" not in self._written, held or self._prices
        return next(iter(only)) if needs_one and is_unnamed and len(only) == 1 else ""

    def _strip_units(self, kind: Kind, market: str) -> None:
        """A size such as "0.05 BTC" is a quantity. "0.5x" and "50% of equity" are what a size is anyway."""
        coin = coin_of(market.partition(":")[2]).lower()
        for name in ("size", "qty"):
            for value in self._written.pop(name, []):
                amount, _, unit = (values.line(value, 100) or "").lower().rpartition(" ")
                if coin and amount and unit == coin:
                    self._written.setdefault("qty", []).append(amount)
                    continue
                if name == "size" and kind in TAKES_RISK and isinstance(value, str):
                    value = re.sub(r"(?<=\d)x$| of (equity|account|capital|portfolio)$", "", value)
                self._written.setdefault(name, []).append(value)

    def _rename(self, kind: Kind, verb: known.Verb) -> None:
        """Moves each value whose form shows that it is another field's."""
        moves: list[tuple[str, Callable[[Any], bool], str]] = [
            ("stop", values.is_percent, "stop_pct"),
            ("risk", values.is_percent, "risk_pct"),
            ("size", values.is_dollars, "notional"),
            ("qty", values.is_dollars, "notional"),
            ("target", lambda value: isinstance(value, list), "targets"),
            ("exit_price", bool, "price" if kind in CLOSES else "target"),
        ]
        if numbered := self._written.pop("numbered_target", None):
            self._written.setdefault("targets", []).append(numbered)
        if verb.sets and verb.sets not in self._written:
            moves.append(("price", bool, verb.sets))
        if kind in ("open_long", "open_short") and len(self._written.get("target", ())) == 1:
            moves.append(("target", values.is_percent, "target_pct"))
        if kind != "alert":
            moves += [("above", bool, "price"), ("below", bool, "price")]
        if kind in CLOSES:
            moves += [(name, _is_part_of_a_position, "fraction") for name in ("size", "qty")]
            moves.append(("equity_pct", bool, "fraction"))
        for name, fits, other in moves:
            if name in self._written and all(map(fits, self._written[name])):
                self._written.setdefault(other, []).extend(self._written.pop(name))
        match self._written.get("targets"):
            case [list(targets)] if all(isinstance(each, dict) and "price" in each for each in targets):
                self._written["targets"] = [[each["price"] for each in targets]]
                others = [(name, value) for each in targets for name, value in each.items() if name != "price"]
                if shares := [value for name, value in others if known.is_share(name)]:
                    self._written.setdefault("target_fractions", []).append(shares)
                self._unknown += dict.fromkeys(f"targets {name}" for name, _ in others if not known.is_share(name))

    def _reasoning(self) -> str | None:
        reasons = []
        for value in self._written.pop("reasoning", []):
            try:
                reasons.append(values.text(value))
            except ValueError:
                self._unknown.append("reasoning")
        return values.line(" ".join(reasons))

    def _take(self, name: str, *, is_vital: bool, near: Decimal | None = None) -> Any:
        """The field's value, or None. One that cannot be read drops the action if it is vital."""
        level = partial(values.price, near=near)
        read = _READERS.get(name, level)
        try:
            given = self._written.pop(name, [])
            found = {tuple(map(level, _listed(each))) if name == "targets" else read(each) for each in given}
            if len(found) > 1:
                raise ValueError("is given twice, with different values")
        except ValueError as error:
            if is_vital:
                raise _Dropped(f"Its {name} {error}.") from None
            self.causes.append(f"Not used in {self._name}: its {name} {error}.")
            return None
        return found.pop() if found else None

    def _check_unknown(self, kind: Kind) -> None:
        for name in self._unknown:
            if known.may_instruct(name, self._given.get(name), kind):
                what = "which positions" if kind == "close_all" else "when"
                raise _Dropped(f"Its {quoted_names([name])} may say {what} or how much, and is not understood.")

    def _settle_price(self, fields: dict[str, Any], kind: Kind, near: Decimal | None, *, is_long: bool) -> None:
        """Leaves one `price`, and the `type` that its name or its side of the market implies."""
        if kind in ("hold", *CLOSES) and fields.pop("entry_price", None):
            self._unknown.append("entry_price")
        if "limit_price" in fields and kind in TAKES_RISK:
            fields.setdefault("type", "limit")
        prices = {fields.pop(name) for name in ("price", "limit_price", "entry_price") if name in fields}
        if len(prices) > 1:
            raise _Dropped("It gives two prices, and an order has one.")
        if prices:
            fields["price"] = prices.pop()
        away = fields["price"] / near - ONE if near and "price" in fields else 0
        is_waiting = abs(away) > _SAME_PRICE if "price" in fields else "type" in fields
        if kind in CLOSES and is_waiting and fields.get("type") != "market":
            raise _Dropped("A close is at the market, and this one would wait. To leave at a price, set a target.")
        if kind in TAKES_RISK and fields.get("type") == "market" and is_waiting and "price" in fields:
            raise _Dropped("Its type is market, and it has a price to wait for.")
        if kind in TAKES_RISK and (away if is_long else -away) > _SAME_PRICE:
            fields.setdefault("type", "breakout")


def _settle_close(fields: dict[str, Any], verb: known.Verb, kind: Kind, market: str) -> Kind:
    if _LARGEST_SIZE <= fields.get("size", 0) < 100 and fields.keys().isdisjoint(("qty", "fraction")):
        raise _Dropped("Its size could be a percentage or a quantity. Give a fraction, such as 0.5.")
    if verb.is_partial and fields.keys().isdisjoint(("size", "qty", "notional", "fraction")):
        if verb.fraction is None:
            raise _Dropped("It does not say how much to close.")
        fields["fraction"] = verb.fraction
    # A close of all that names a market is of all of that one.
    return "close" if market else kind


def _is_part_of_a_position(value: Any) -> bool:
    return values.is_percent(value) or str(value).strip().isalpha()


def flat_fields(fields: Mapping[str, Any], depth: int = 3) -> Iterator[tuple[str, Any]]:
    for name, given in fields.items():
        for value in given if isinstance(given, Twice) else [given]:
            if depth and isinstance(value, dict) and key_of(name) in known.GROUPS:
                yield from flat_fields(value, depth - 1)
            elif isinstance(value, dict) and "price" in value and known.field_of(name, value) in ("stop", "target"):
                yield from ((name if key == "price" else f"{name} {key}", each) for key, each in value.items())
            else:
                yield name, value


def _chosen(value: Any, meanings: Mapping[str, Any]) -> Any:
    if (meaning := meanings.get(key_of(value))) is None:
        raise ValueError(f"{shown(values.line(value) or value)} is not understood")
    return meaning


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def quoted_names(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
    return ", ".join(shown(values.line(name) or "") for name in names[:_MOST_NAMED]) + more
