"""Finds the actions in a reply's JSON, in any of the shapes that models give a decision."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct, field

from agents_house.models import values
from agents_house.models import vocabulary as known
from agents_house.models.action_reader import CLOSES, TAKES_RISK, ActionReader, Step, flat_fields, quoted_names
from agents_house.models.extraction import BadReply, Twice, unquoted
from agents_house.models.values import key_of
from agents_house.strategies.actions import Prices, find_market

_MOST_ACTIONS = 100


class Unrelated(BadReply):
    """The JSON is no attempt at an answer, so it may be part of the prose."""


class Decision(Struct, frozen=True):
    """`causes` says what was left out in reading, and why."""

    steps: list[Step]
    reasoning: str | None
    causes: list[str] = field(default_factory=list)

    @property
    def trades(self) -> bool:
        return any(step.action.kind in (*TAKES_RISK, *CLOSES) for step in self.steps)


def read_decision(value: Any, prices: Prices, held: Mapping[str, str] | None = None) -> Decision:
    """`prices` are those that the model was shown, and `held` has the side of each position, by market."""
    held = held or {}
    rest: dict[str, Any] = {}
    try:
        written = _actions_in(value, [*held, *prices], rest)
    except RecursionError:
        raise BadReply("The reply is nested too deeply.") from None
    if written is None:
        raise Unrelated("The reply has no list of objects called actions.")
    if len(written) > _MOST_ACTIONS:
        raise BadReply(f"The reply has {len(written)} actions, and may have {_MOST_ACTIONS}.")
    readers = [ActionReader(fields, prices, held) for fields in written]
    steps = [step for reader in readers if (step := reader.read()) is not None]
    causes = [cause for reader in readers for cause in reader.causes]
    if readers and not any(reader.has_verb for reader in readers):
        # A signal such as "bullish" may be a figure that the prose quotes.
        raise (BadReply if any(reader.has_action for reader in readers) else Unrelated)(" ".join(causes))
    holds = [name for name, each in rest.items() if _is_a_hold(name, each)]
    if holds and (entries := [step for step in steps if step.action.kind in TAKES_RISK]):
        steps = [step for step in steps if step not in entries]
        causes.append(f"Dropped every entry and add: they conflict with the hold in {quoted_names(holds)}.")
        rest = {name: each for name, each in rest.items() if name not in holds}
    reasons = [values.line(rest.pop(name)) for name in list(rest) if _is_reasoning(name, rest[name])]
    if unknown := [name for name, each in rest.items() if not values.is_absent(each)]:
        causes.append(f"Not understood in the reply: {quoted_names(unknown)}.")
    return Decision(steps, " ".join(filter(None, reasons)) or None, causes)


def _actions_in(value: Any, markets: Sequence[str], rest: dict[str, Any]) -> list[Any] | None:
    """The actions as written, or None if there is no place for any. Fields outside them are put in `rest`."""
    if isinstance(value := unquoted(value), Twice):
        raise BadReply("The reply gives its actions twice, and they differ.")
    if isinstance(value, list):
        if len(value) == 1 and isinstance(value[0], dict):
            return _actions_in(value[0], markets, rest)
        return value if not value or any(_has_verb(each) for each in value) else None
    if not isinstance(value, dict):
        return None
    keys = {name: key_of(name) for name in value}
    for name in [name for usual in known.LISTS + known.WRAPPERS for name, key in keys.items() if key == usual]:
        # An empty list of positions or signals is a statement, and no decision to hold.
        if keys[name] != "actions" and not value[name] and (_has_verb(value) or keys[name] in known.WRAPPERS):
            continue
        if keys[name] in known.WRAPPERS and _is_an_action(value):
            continue
        inner = [] if keys[name] == "actions" and value[name] is None and not _has_verb(value) else value[name]
        if (found := _actions_in(inner, markets, rest)) is not None:
            outer = {other: each for other, each in value.items() if other != name}
            return _with_outer_fields(found, outer, rest, is_one=_has_verb(inner))
        if keys[name] == "actions":
            raise BadReply("The reply's actions are not a list of objects that each have an action.")
    if _has_verb(value):
        return [value]
    keyed = {name: each for name, each in value.items() if find_market(name, markets) and _is_about_a_market(each)}
    if not keyed:
        return None
    rest |= {name: each for name, each in value.items() if name not in keyed}
    return [
        {"plan": each if isinstance(each, dict) else {"action": each}, "market": name} for name, each in keyed.items()
    ]


def _with_outer_fields(actions: list[Any], outer: dict[str, Any], rest: dict[str, Any], *, is_one: bool) -> list[Any]:
    """Gives each field beside the actions to those that it is about, or else puts it in `rest`."""
    kinds = [_kind_of(each) for each in actions] if len(actions) <= _MOST_ACTIONS else []
    for name, value in outer.items():
        meaning = known.field_of(name, value)
        about = [n for n, kind in enumerate(kinds) if kind and _is_about(name, value, kind, is_one=is_one)]
        if lacking := [n for n in about if meaning is None or _lacks(actions[n], meaning)]:
            actions = [each | {name: value} if n in lacking else each for n, each in enumerate(actions)]
        else:
            rest[name] = value
    return actions


def _is_about(name: str, value: Any, kind: str, *, is_one: bool) -> bool:
    """Any field beside one object is that action's own. Beside a list, only a few are."""
    is_entry = kind in TAKES_RISK
    match known.field_of(name, value):
        case None:
            return known.is_condition(name, value, of_an_entry=is_entry)
        case "action" | "reasoning":
            return False
        case "market" | "venue" | "confidence":
            return True
        case "fraction":
            return is_one or kind in CLOSES
        case "limit_price":
            return is_one or (is_entry and key_of(name) != "limit")
    return is_one


def _kind_of(fields: Any) -> str | None:
    """Roughly, before the action is read. None if it is no object."""
    if not isinstance(fields, dict):
        return None
    written = (value for name, value in flat_fields(fields) if known.field_of(name, value) == "action")
    kinds = [verb.kind or "open_long" for verb in map(known.verb_of, written) if verb]
    return next((kind for kind in kinds if kind != "hold"), "hold")


def _lacks(fields: dict[str, Any], meaning: str) -> bool:
    return all(known.field_of(*each) != meaning for each in flat_fields(fields))


def _is_a_hold(name: str, value: Any) -> bool:
    """Whether the field gives the reply's whole answer as a hold."""
    if isinstance(value, dict):
        value = {known.field_of(*each): each[1] for each in flat_fields(value)}.get("action")
    return key_of(name) in known.VERDICTS and key_of(value) in known.HOLDS


def _is_an_action(fields: dict[str, Any]) -> bool:
    return any(known.field_of(name, value) == "action" and known.verb_of(value) for name, value in fields.items())


def _is_about_a_market(value: Any) -> bool:
    return _has_verb(value) or known.verb_of(value) is not None


def _has_verb(fields: Any) -> bool:
    return isinstance(fields, dict) and any(
        known.field_of(name, value) == "action" and isinstance(value, str) for name, value in flat_fields(fields)
    )


def _is_reasoning(name: str, value: Any) -> bool:
    return known.FIELDS.get(key_of(name)) == "reasoning" and isinstance(value, str)
