"""What a league publishes beside a ledger: its rulebook and the agent's scores."""

import json
import math
import re
from fractions import Fraction
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from app.verify.drift import MidnightPrices
from app.verify.exact import read_decimal
from app.verify.faults import CannotCheck, require, shown
from app.verify.rules import Rules
from app.verify.score import Score
from app.verify.sources import NotFound, document_at
from app.verify.times import epoch_ms

_LEDGER_ROUTE = re.compile(r"(?P<agent>(?P<api>https?://[^?#]+/api)/agents/[^/?#]+)/ledger(?P<query>\?[^#]*)?", re.I)
# Relative and absolute. A drift R that was worked out in floats may round to the next millionth.
_TOLERANCES = {"evidence": (1e-9, 1e-9), "timing": (1e-9, 1.5e-6), "timing_r": (1e-9, 1.5e-6)}

_Shape = TypeVar("_Shape")


class Head(Struct, frozen=True):
    seq: int
    hash: str


class ClosingQuote(Struct, frozen=True):
    position_id: str
    bid: Fraction
    ask: Fraction


class Published(Score, frozen=True, kw_only=True):
    as_of: str
    rulebook: str
    head: Head
    open_quotes: tuple[ClosingQuote, ...]
    midnight_prices: tuple[MidnightPrices, ...] = ()

    @property
    def has_timing(self) -> bool:
        """The first release published none."""
        return self.timing_r is not None


class _Scores(Struct):
    scores: list[Published]
    midnight_prices: tuple[MidnightPrices, ...] = ()


def latest_score(source: str) -> Published | None:
    """From the address of an agent's scores, or a saved reply of it."""
    page = _read(source, _Scores, "an agent's scores")
    latest = max(page.scores, key=lambda score: (score.as_of, score.head.seq), default=None)
    return None if latest is None else replace(latest, midnight_prices=page.midnight_prices)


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
        if name in _TOLERANCES and stated is not None and expected is not None:
            relative, absolute = _TOLERANCES[name]
            is_same = math.isclose(stated, expected, rel_tol=relative, abs_tol=absolute)
        else:
            is_same = sorted(stated) == sorted(expected) if name in ("flags", "cautions") else stated == expected
        require(is_same, f"its {name} is {shown(stated, 200)}, and the ledger gives {expected}")
    if (since := published.since_candidate) is not None:
        require(epoch_ms(since.at) <= epoch_ms(published.as_of), "its since_candidate begins after it")
    elif published.has_timing:
        require(published.level != "Candidate", "it is a Candidate's, and has no since_candidate")


def _read(source: str, shape: type[_Shape], what: str) -> _Shape:
    try:
        return msgspec.convert(json.loads(document_at(source)), shape, dec_hook=read_decimal)
    except (ValueError, RecursionError) as error:
        raise CannotCheck(f"{shown(source, 300)} does not hold {what}: {shown(error, 200)}") from None
