"""Writes CSV in which a spreadsheet cannot take untrusted text for a formula."""

import re
from collections.abc import Iterable
from decimal import Decimal

from app.engine.money import plain

# Some spreadsheets trim a cell before they look for a formula, and some take the full-width signs for one.
_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f\u200b-\u200f\ufeff]*[=+\-@＝＋－＠]")


def csv_line(values: Iterable[object]) -> str:
    return ",".join(map(_cell, values)) + "\r\n"


def _cell(value: object) -> str:
    """Text is always quoted, so that an import which also splits at semicolons or tabs finds no cell inside it."""
    if isinstance(value, str):
        return '"' + ("'" if _FORMULA.match(value) else "") + value.replace('"', '""') + '"'
    if isinstance(value, Decimal):
        return plain(value)
    return "" if value is None else str(value).lower()
