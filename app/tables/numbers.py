"""Parses numbers as people write them, with either decimal mark."""

import re
from decimal import Decimal
from itertools import repeat

from app.tables.sheets import TableError
from app.tables.table import CURRENCY, Row

_MAX_LENGTH = 100
_ORDINARY = re.compile(r"-?[0-9]{1,15}(\.[0-9]{1,30})?")
_ALL_ORDINARY = re.compile(r"-?\d{1,15}+(?:\.\d{1,30}+)?+(?:\n-?\d{1,15}+(?:\.\d{1,30}+)?+)*+", re.ASCII)
_SIGNED = re.compile(r"([-+]?) ?([\d.,][\d.,' ]*?)(e[-+]?\d{1,3})? ?(-?)", re.IGNORECASE)
_UNGROUPED = re.compile(r"\d+[.,]?\d*|[.,]\d+")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?P<group>[.,' ])\d{3}(?:(?P=group)\d{3})*(?:(?!(?P=group))[.,]\d*)?")
# 1,234 and 1.234 are ambiguous: a little over one, or over a thousand.
_TWO_WAYS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_ANY_TWO_WAYS = re.compile(r"\.\d{3}$", re.MULTILINE)
# Such money has no third decimal. Tether does, and so may dollars and pounds that follow a point.
_THOUSANDS = {",": re.compile(rf"(?i)(?!usd[tc])(?:{CURRENCY})"), ".": re.compile(r"(?i)€|eur|kč|zł|kr")}


class Numbers:
    """Reads a table's numbers. One cell's decimal mark can settle another's, so `check` must follow the last.

    `amounts` are the columns of sums of money, which may well have a thousands mark. `hint` says how a user picks
    another column.
    """

    def __init__(
        self, separator: str, *, comma_is_decimal: bool = False, amounts: tuple[str, ...] = (), hint: str = ""
    ) -> None:
        self._separator, self._comma_is_decimal = separator, comma_is_decimal
        self._amounts, self._hint = amounts, hint
        self._with_whole_numbers: set[str] = set()
        self._groups: dict[str, tuple[Row, str, str]] = {}
        self._marks: set[str] = set()
        self._doubts: dict[str, tuple[Row, str, str]] = {}

    def read(self, row: Row, column: str, unit: str = CURRENCY) -> str:
        """The number as `Decimal` and `float` take it. `unit` fits what may stand beside it."""
        text = row.texts.get(column, "")
        if ordinary := _ORDINARY.fullmatch(text):
            if (fraction := ordinary[1]) and (
                "." not in self._marks or (len(fraction) == 4 and "." not in self._doubts)
            ):
                self._note_mark(".", row, column, text)
            elif not fraction:
                self._with_whole_numbers.add(column)
            return text
        bare = re.sub(rf"(?i)^([-+(]?) ?(?:{unit}) ?| ?(?:{unit})(?=\)?$)", r"\1", text[:_MAX_LENGTH], count=1)
        match = _SIGNED.fullmatch(re.sub(r"^\((.*)\)$", r"-\1", bare)) if len(text) <= _MAX_LENGTH else None
        sign, digits, exponent, minus = match.groups("") if match else ("",) * 4
        if (sign and minus) or not (_UNGROUPED.fullmatch(digits) or _GROUPED.fullmatch(digits)):
            # A spreadsheet's accounting format writes zero as "$ -".
            if bare == "-" != text and unit == CURRENCY:
                return "0"
            raise self._not_a_number(row, column, unit)
        # The last point or comma, unless it repeats, which only a thousands mark does.
        marks = re.findall(r"[.,]", digits)
        mark = marks[-1] if marks and marks.count(marks[-1]) == 1 else ""
        if column in self._amounts and _TWO_WAYS.fullmatch(digits + exponent) and _THOUSANDS[mark].search(text):
            self._groups.setdefault(mark, (row, column, digits))
            self._marks.add("." if mark == "," else ",")
            mark = ""
        if mark:
            self._note_mark(mark, row, column, digits + exponent)
        return sign + minus + "".join("." if c == mark else c for c in digits if c == mark or c.isdigit()) + exponent

    def floats(self, row: Row, columns: tuple[str, ...]) -> tuple[float, ...]:
        """Checks a row in one step once it has nothing new to show about points, since recordings have millions."""
        joined = "\n".join(texts := [*map(row.texts.get, columns, repeat(""))])
        is_known = "." in self._marks and ("." in self._doubts or not _ANY_TWO_WAYS.search(joined))
        is_plain = is_known and _ALL_ORDINARY.fullmatch(joined)
        return tuple(map(float, texts if is_plain else (self.read(row, column) for column in columns)))

    def exact(self, row: Row, column: str, unit: str = CURRENCY) -> Decimal:
        return Decimal(self.read(row, column, unit))

    def check(self) -> None:
        for mark, (row, column, digits) in self._doubts.items():
            is_customary = mark == "." and not self._may_be_typed_thousands(column)
            if self._marks != {mark} and (self._marks or not is_customary):
                raise _two_ways(mark, row, column, digits)
        for mark in self._groups.keys() & self._marks:
            raise _two_ways(mark, *self._groups[mark])

    def _may_be_typed_thousands(self, column: str) -> bool:
        """As in 1.200 for a sum of money. A program that writes three decimals does so throughout, between commas."""
        if not self._separator or column not in self._amounts:
            return False
        return self._separator != "," or column in self._with_whole_numbers

    def _not_a_number(self, row: Row, column: str, unit: str) -> TableError:
        is_money = unit != CURRENCY and re.search(rf"(?i)(?<![a-z])({CURRENCY})(?![a-z])", row[column])
        if kind := "a percentage" if "%" in row[column] else "money" if is_money else "":
            return row.refused(column, f"is not a number but {kind}", f"Write it like 1.5 or -1{self._hint}")
        return row.refused(column, "is not a number", "Write it like 1.5 or -1, or remove the row")

    def _note_mark(self, mark: str, row: Row, column: str, digits: str) -> None:
        if _TWO_WAYS.fullmatch(digits) and not (mark == "," and self._comma_is_decimal):
            self._doubts.setdefault(mark, (row, column, digits))
        else:
            self._marks.add(mark)


def _two_ways(mark: str, row: Row, column: str, digits: str) -> TableError:
    whole, rest = digits.split(mark)
    fix = f"Write {whole}.{rest}0 or {whole}{rest}, with one decimal mark throughout"
    return row.refused(column, f"could mean {whole}.{rest} or {whole}{rest}", fix)
