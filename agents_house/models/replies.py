"""Reads a model's reply, which is untrusted. It must hold one answer: two that differ are none."""

from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from agents_house.models.decisions import Decision, Unrelated
from agents_house.models.extraction import BadReply, FinalHold, Lines, values_in
from agents_house.models.values import line, words
from agents_house.strategies.reference import ReferenceStrategy, tuned

_LONGEST_SYMBOL = 64


class Scan(Struct, frozen=True):
    explore: list[str]
    reasoning: str | None


class Proposal(Struct, frozen=True):
    strategy: ReferenceStrategy
    reasoning: str | None


_Answer = TypeVar("_Answer", Decision, Scan, Proposal)


def read_reply(reply: str, read: Callable[[Any], _Answer], *, allow_prose: bool = True) -> _Answer:
    """What `read` makes of the reply's JSON. Raises `BadReply`."""
    found = values_in(reply, allow_prose=allow_prose)
    ends_in_a_hold = found[-1] is FinalHold and found.pop()
    if isinstance(lines := found[0], Lines):
        found = [list(lines)] if _is_one_for_each_market(lines, read) else lines
    answers, fault = [], None
    for value in found:
        try:
            answers.append(read(value))
        except Unrelated as error:
            fault = error
    if not answers:
        raise BadReply(str(fault))
    if any(_substance(each) != _substance(answers[0]) for each in answers):
        raise BadReply(f"The reply holds {len(answers)} answers, and they conflict.")
    if ends_in_a_hold and isinstance(decision := answers[-1], Decision) and decision.trades:
        raise BadReply("The reply holds a trade and then a final hold, and they conflict.")
    return answers[-1]


def read_scan(value: Any) -> Scan:
    fields = _lowered(value)
    explore = fields.get("explore")
    if not isinstance(explore, list) or not all(isinstance(each, str) for each in explore):
        raise Unrelated("The reply has no list of markets called explore.")
    return Scan([line(each, _LONGEST_SYMBOL) or "" for each in explore[:100]], line(fields.get("reasoning")))


def read_proposal(value: Any) -> Proposal:
    fields = _lowered(value)
    parameters = fields.get("parameters") or {}
    if "strategy" not in fields or not isinstance(parameters, dict):
        raise Unrelated("The reply is not an object with a strategy and its parameters.")
    try:
        return Proposal(tuned("-".join(words(fields["strategy"])), _lowered(parameters)), line(fields.get("reasoning")))
    except ValueError as error:
        raise BadReply(f"The proposal cannot be tested: {line(str(error), 400)}") from None


def _is_one_for_each_market(lines: Lines, read: Callable[[Any], object]) -> bool:
    """Whether the values are the actions of one decision. Any two about one market, or about none, are rivals."""
    try:
        decision = read(list(lines))
    except BadReply:
        return False
    return isinstance(decision, Decision) and len({step.action.market for step in decision.steps} - {""}) == len(lines)


def _substance(answer: _Answer) -> object:
    """What must agree if a model gives its answer twice: all but its words."""
    if isinstance(answer, Decision):
        return [(replace(step.action, reasoning=None), step.presumes) for step in answer.steps], answer.causes
    return replace(answer, reasoning=None)


def _lowered(value: Any) -> dict[str, Any]:
    return {name.strip().lower(): each for name, each in value.items()} if isinstance(value, dict) else {}
