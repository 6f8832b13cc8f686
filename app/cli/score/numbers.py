"""Parses R values as people write them, with either decimal mark."""

import re
from collections.abc import Sequence
from decimal import Decimal

from app.cli.score.table import Cell

_MAX_R = Decimal("1e15")
_MAX_LENGTH = 100
_SIGNED = re.compile(
    r"(?P<sign>[-+]?) ?(?P<digits>[\d.,][\d.,' ]*?)(?P<exponent>e[-+]?\d{1,3})? ?(?P<minus>-?) ?r?", re.IGNORECASE
)
_UNGROUPED = re.compile(r"\d+[.,]?\d*|[.,]\d+")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?P<group>[.,' ])\d{3}(?:(?P=group)\d{3})*(?:(?!(?P=group))[.,]\d*)?")
# 1,234 and 1.234 are ambiguous: a little over one, or over a thousand.
_TWO_WAYS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def read_numbers(cells: Sequence[Cell]) -> list[Decimal]:
    """Parses the whole column at once, because one cell's decimal mark can disambiguate another's."""
    parts = [_split(cell) for cell in cells]
    marks = {mark for _, digits, _ in parts if not _TWO_WAYS.fullmatch(digits) for mark in _decimal_mark(digits)}
    numbers = []
    for cell, (sign, digits, exponent) in zip(cells, parts, strict=True):
        mark = _decimal_mark(digits)
        if _TWO_WAYS.fullmatch(digits) and (marks != {","} if mark == "," else "," in marks):
            whole, rest = digits.split(mark)
            raise cell.refused(
                f"could mean {sign}{whole}.{rest} or {sign}{whole}{rest}",
                f"Write {sign}{whole}.{rest}0 or {sign}{whole}{rest}, with one decimal mark throughout the column",
            )
        bare = "".join("." if char == mark else char for char in digits if char == mark or char.isdigit())
        number = Decimal(sign + bare + exponent)
        if abs(number) >= _MAX_R:
            raise cell.refused("is too large for an R", "Give the trade's net profit divided by its risk")
        numbers.append(number)
    return numbers


def _split(cell: Cell) -> tuple[str, str, str]:
    """The sign, the digits with their marks, and the exponent."""
    text = re.sub(r"^\((.*)\)( ?[rR])?$", r"-\1", cell.text)
    match = _SIGNED.fullmatch(text) if len(text) <= _MAX_LENGTH else None
    if (
        not match
        or (match["sign"] and match["minus"])
        or not (_UNGROUPED.fullmatch(match["digits"]) or _GROUPED.fullmatch(match["digits"]))
    ):
        raise cell.refused("is not a number", "Give the trade's R, such as 1.5 or -1, or remove the row")
    return match["sign"] or match["minus"], match["digits"], match["exponent"] or ""


def _decimal_mark(digits: str) -> str:
    """The last point or comma, unless it repeats, which only a thousands mark does."""
    marks = re.findall(r"[.,]", digits)
    return marks[-1] if marks and marks.count(marks[-1]) == 1 else ""
