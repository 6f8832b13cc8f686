"""A trade as scoring sees it. R is a whole number of millionths, so every sum of it is exact."""

from decimal import Decimal
from fractions import Fraction
from typing import Self

from msgspec import Struct

MILLION = 1_000_000


def millionths(r: Decimal | Fraction) -> int:
    """Half to even, in one step: a quotient that was first rounded to 28 digits can land on a false half."""
    return round(Fraction(r) * MILLION)


class Trade(Struct, frozen=True, gc=False):
    opened_ms: int | None
    closed_ms: int
    r_millionths: int
    # A profit can be too small to show in millionths of R.
    won: bool
    market: str = ""
    # Side × the sum of size × entry price × days, over the risk. Its drift R is this × its market's drift.
    exposure: float = 0.0

    @classmethod
    def from_r(cls, opened_ms: int | None, closed_ms: int, r: Decimal) -> Self:
        return cls(opened_ms, closed_ms, millionths(r), r > 0)

    @classmethod
    def from_pnl(
        cls, opened_ms: int | None, closed_ms: int, pnl: Decimal, risk: Decimal, market: str = "", exposure: float = 0.0
    ) -> Self:
        # One Fraction instead of five, because a scoring run builds this for every trade.
        (pnl_top, pnl_bottom), (risk_top, risk_bottom) = pnl.as_integer_ratio(), risk.as_integer_ratio()
        r_millionths = round(Fraction(pnl_top * risk_bottom * MILLION, pnl_bottom * risk_top))
        return cls(opened_ms, closed_ms, r_millionths, pnl > 0, market, exposure)
