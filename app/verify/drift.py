"""Each market's drift, and the part of a trade's R that it accounts for, from published midnight prices."""

from collections.abc import Iterable
from fractions import Fraction
from itertools import pairwise

from msgspec import Struct

from app.verify.faults import require, shown
from app.verify.holding import AuditedTrade
from app.verify.times import epoch_ms

_DAY_MS = 86_400_000
# An exact sum of years of returns would have a denominator of thousands of digits.
_RETURN_PLACES = 30


class MidnightPrices(Struct, frozen=True):
    market: str
    first_at: str
    prices: list[Fraction]


def drifts_between(published: Iterable[MidnightPrices], first_opened_ms: int, cut_off_ms: int) -> dict[str, Fraction]:
    """The mean daily return of each market that has a whole day of prices in the agent's time."""
    returns: dict[str, dict[int, Fraction]] = {}
    for run in published:
        first_day, past_midnight_ms = divmod(epoch_ms(run.first_at), _DAY_MS)
        name = f"its midnight prices of {shown(run.market)}"
        require(not past_midnight_ms, f"{name} do not begin at a midnight")
        require(all(price > 0 for price in run.prices), f"{name} are not all above zero")
        for day, (before, after) in enumerate(pairwise(run.prices), first_day):
            if first_opened_ms // _DAY_MS <= day < cut_off_ms // _DAY_MS:
                require(day not in returns.setdefault(run.market, {}), f"{name} give a day twice")
                returns[run.market][day] = round(after / before - 1, _RETURN_PLACES)
    return {market: sum(days.values(), Fraction(0)) / len(days) for market, days in returns.items()}


def drift_r(trade: AuditedTrade, drifts: dict[str, Fraction]) -> Fraction:
    return trade.sign * drifts.get(trade.market, 0) * trade.held_dollar_ms / _DAY_MS / trade.risk
