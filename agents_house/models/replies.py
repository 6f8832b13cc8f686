"""Parses a model's reply, which is untrusted. Nothing is guessed: an ambiguous reply is rejected."""

import json
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from msgspec import Struct

from agents_house.strategies.actions import Action, Kind
from agents_house.strategies.reference import STRATEGIES, ReferenceStrategy, tuned
from app.contract.fields import read_number, shown
from app.contract.trading import LONGEST_WHY

OWN_STRATEGY = "own"

_MOST_ACTIONS = 20
_LONGEST_SYMBOL = 64
_THINKING = re.compile(r"\A<(think|thinking|thought)>.*?</\1>", re.DOTALL)
_FENCE = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("open_long", "long", "buy"), "open_long"),
    **dict.fromkeys(("open_short", "short"), "open_short"),
    **dict.fromkeys(("close", "sell", "cover"), "close"),
    "add": "add",
    "hold": "hold",
}
# SELL leaves a long and COVER a short. Neither may close a position of the other side.
_CLOSES_ONLY = {"sell": "long", "cover": "short"}


class BadReply(Exception):
    pass


class Scan(Struct, frozen=True):
    explore: list[str]
    reasoning: str | None


class Step(Struct, frozen=True):
    """An action, and the side of the position that its verb implies: long for SELL, short for COVER."""

    action: Action
    presumes: str | None = None


class Decision(Struct, frozen=True):
    steps: list[Step]
    reasoning: str | None


class Proposal(Struct, frozen=True):
    strategy: ReferenceStrategy
    reasoning: str | None


def json_in(reply: str, *, allow_prose: bool) -> Any:
    """Parses the reply as JSON, bare or in a code fence, after any thinking block."""
    text = _THINKING.sub("", reply.strip()).strip()
    if fenced := _FENCE.fullmatch(text):
        text = fenced[1].strip()
    if not text:
        raise BadReply("The reply is empty.")
    if (start := 0 if text.startswith("[") else text.find("{")) < 0:
        raise BadReply("The reply holds no JSON.")
    try:
        value, end = json.JSONDecoder(object_pairs_hook=_fields, strict=False).raw_decode(text, start)
    except (ValueError, RecursionError) as error:
        raise BadReply(f"The reply is not valid JSON: {str(error)[:100]}.") from None
    if (start or end < len(text)) and not allow_prose:
        raise BadReply("The reply has prose around its JSON.")
    if "{" in text[end:]:
        raise BadReply("The reply holds more than one JSON value.")
    return value


def read_scan(value: Any) -> Scan:
    explore = value.get("explore") if isinstance(value, dict) else None
    if not isinstance(explore, list) or not all(isinstance(each, str) for each in explore):
        raise BadReply("The reply has no list of markets called explore.")
    return Scan([_line(each, _LONGEST_SYMBOL) or "" for each in explore[:100]], _line(value.get("reasoning")))


def read_decision(value: Any) -> Decision:
    """One bad action rejects the whole decision, since the rest may depend on it."""
    whole = value if isinstance(value, dict) else {"actions": value}
    listed = whole.get("actions", [whole] if "action" in whole else None)
    if not isinstance(listed, list) or not all(isinstance(each, dict) for each in listed):
        raise BadReply("The reply has no list of objects called actions.")
    if len(listed) > _MOST_ACTIONS:
        raise BadReply(f"The reply has {len(listed)} actions, and may have {_MOST_ACTIONS}.")
    return Decision([_step(each) for each in listed], _line(whole.get("reasoning")))


def read_proposal(value: Any) -> Proposal:
    parameters = (value.get("parameters") or {}) if isinstance(value, dict) else None
    if not isinstance(parameters, dict):
        raise BadReply("The reply is not an object with a strategy and its parameters.")
    try:
        return Proposal(tuned(_word(value.get("strategy"), "-"), parameters), _line(value.get("reasoning")))
    except ValueError as error:
        raise BadReply(f"The proposal cannot be tested: {_line(str(error), 400)}") from None


def _step(fields: Mapping[str, Any]) -> Step:
    word = _word(fields.get("action"), "_")
    if (kind := _KINDS.get(word)) is None:
        raise BadReply(f"There is no action {shown(word)}.")
    market = _line(fields.get("market") or fields.get("symbol"), _LONGEST_SYMBOL) or ""
    strategy = _word(fields.get("strategy"), "-")
    label, reasoning = strategy if strategy in STRATEGIES else OWN_STRATEGY, _line(fields.get("reasoning"))
    if kind in ("hold", "close"):
        # Models put junk in fields that do not apply, and that must not keep a position open.
        try:
            sureness = float(_number(fields, "confidence") or 0)
        except BadReply:
            sureness = 0.0
        return Step(Action(kind, market, sureness, strategy=label, reasoning=reasoning), _CLOSES_ONLY.get(word))
    confidence, size = float(_number(fields, "confidence") or 0), _number(fields, "size")
    stop, target = _number(fields, "stop", "stop_loss"), _number(fields, "target", "take_profit")
    return Step(Action(kind, market, confidence, size, stop, target, label, reasoning))


def _number(fields: Mapping[str, Any], *names: str) -> Decimal | None:
    """Null and 0 mean none."""
    try:
        numbers = {read_number(fields[name]) for name in names if fields.get(name) not in (None, "")} - {0}
    except ValueError as error:
        raise BadReply(f"An action's {names[0]} {error}.") from None
    if len(numbers) > 1:
        raise BadReply(f"An action gives two values of {names[0]}.")
    return numbers.pop() if numbers else None


def _fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if fields.setdefault(name.strip().lower(), value) is not value and fields[name.strip().lower()] != value:
            raise BadReply(f"The reply gives {shown(name)} twice.")
    return fields


def _word(value: object, joiner: str) -> str:
    return re.sub(r"[ _-]+", joiner, (_line(value, _LONGEST_SYMBOL) or "").lower())


def _line(value: object, most: int = LONGEST_WHY) -> str | None:
    """Text that is safe in an order, a log and a terminal."""
    if not isinstance(value, str):
        return None
    return " ".join("".join(each if each.isprintable() else " " for each in value[:most]).split()) or None
