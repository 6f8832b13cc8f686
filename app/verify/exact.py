"""Exact arithmetic on the ledger's decimal strings."""

import re
from decimal import Decimal
from fractions import Fraction

from app.verify.faults import Fault

CASH_UNIT = Fraction(1, 10**8)

_PLAIN = re.compile(r"-?[0-9]{1,60}(\.[0-9]{1,90})?")
# A quotient is published to 28 significant digits.
_QUOTIENT_ERROR = Fraction(1, 10**24)


def read_decimal(kind: type, value: object) -> Fraction:
    """The hook by which msgspec reads a `Fraction`."""
    if not isinstance(value, str) or not _PLAIN.fullmatch(value):
        raise ValueError("Expected a plain decimal string")
    return Fraction(value)


def cash(amount: Fraction) -> Fraction:
    """To 8 places, half to even."""
    return round(amount, 8)


def written(number: Fraction) -> str:
    return f"{(Decimal(number.numerator) / number.denominator).normalize():f}"


def agree(what: str, stated: Fraction | None, computed: Fraction, within: Fraction = Fraction(0)) -> None:
    if stated is None or abs(stated - computed) > within:
        found = "missing" if stated is None else written(stated)
        raise Fault(f"{what} is {found}, and should be {written(computed)}")


def agree_quotient(what: str, stated: Fraction, computed: Fraction) -> None:
    agree(what, stated, computed, abs(computed) * _QUOTIENT_ERROR)
