"""What a league publishes beside a ledger: its rulebook and the agent's scores."""

import json
import math
import re
from fractions import Fraction
from typing import TypeVar

import msgspec
from msgspec import Struct

from app.verify.exact import read_decimal
from app.verify.faults import CannotCheck, require, shown
from app.verify.rules import Rules
from app.verify.score import Score
from app.verify.sources import NotFound, document_at

_LEDGER_ROUTE = re.compile(r"(?P<agent>(?P<api>https?://[^?#]+/api)/agents/[^/?#]+)/ledger(?P<query>\?[^#]*)?", re.I)
_EVIDENCE_TOLERANCE = 1e-9

_Shape = TypeVar("_Shape")


class Head(Struct, frozen=True):
    seq: int
    hash: str


class ClosingQuote(Struct, frozen=True):
    position_id: str
    bid: Fraction
    ask: Fraction


class Published(Score, frozen=True):
    as_of: str
    rulebook: str
    head: Head
    open_quotes: tuple[ClosingQuote, ...]


class _Scores(Struct):
    scores: list[Published]


def latest_score(source: str) -> Published | None:
    """From the address of an agent's scores, or a saved reply of it."""
    scores = _read(source, _Scores, "an agent's scores").scores
    return max(scores, key=lambda score: (score.as_of, score.head.seq), default=None)


def score_beside(ledger_address: str) -> Published | None:
    route = _LEDGER_ROUTE.fullmatch(ledger_address)
    # A partial ledger may not reach the published head.
    if route is None or route["query"]:
        return None
    try:
        return latest_score(f"{route['agent']}/scores?limit=1")
    except NotFound:
        return None


def rules_beside(ledger_address: str) -> Rules | None:
    route = _LEDGER_ROUTE.fullmatch(ledger_address)
    try:
        return None if route is None else _read(f"{route['api']}/rules", Rules, "a rulebook")
    except NotFound:
        return None


def compare(published: Published, computed: Score) -> None:
    for name in Score.__struct_fields__:
        stated, expected = getattr(published, name), getattr(computed, name)
        if name == "evidence" and stated is not None:
            is_same = math.isclose(stated, expected, rel_tol=_EVIDENCE_TOLERANCE, abs_tol=_EVIDENCE_TOLERANCE)
        else:
            is_same = sorted(stated) == sorted(expected) if name == "flags" else stated == expected
        require(is_same, f"its {name} is {shown(stated)}, and the ledger gives {expected}")


def _read(source: str, shape: type[_Shape], what: str) -> _Shape:
    try:
        return msgspec.convert(json.loads(document_at(source)), shape, dec_hook=read_decimal)
    except (ValueError, RecursionError) as error:
        raise CannotCheck(f"{shown(source, 300)} does not hold {what}: {shown(error, 200)}") from None
