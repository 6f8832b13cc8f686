"""Evidence of an edge, as a betting e-value that stays valid when checked nightly, and the Confirmed mark."""

import math
from collections.abc import Iterable, Mapping
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal, localcontext
from fractions import Fraction
from heapq import heappop, heappush
from itertools import groupby
from typing import TypeVar

from app.engine.money import ONE, ZERO
from app.engine.times import DAY_MS
from app.scoring.trades import MILLION, Trade

STAKE_SHARES = (Decimal("0.025"), Decimal("0.05"), Decimal("0.1"), Decimal("0.2"))
LEAST_FIELD = 100
# One over the 5% of marks that may be false.
CONFIRMING_EVIDENCE = 20
MAX_EVIDENCE = 1e300

# Pots compound, and years of a real edge would overflow a float.
_POTS = Context(prec=34, Emax=MAX_EMAX, Emin=MIN_EMIN)

Key = TypeVar("Key")
# When a trade opened, whether it is still open, when it closed, and its R in millionths.
Bet = tuple[int, bool, int, int]


def evidence(finished: Iterable[Trade], still_open_ms: Iterable[int] = ()) -> float | None:
    """The mean pot once every finished trade has paid back, or None if a trade's opening time is unknown.

    `still_open_ms` are the opening times of unfinished trades, whose stakes count as lost.
    """
    # Sorted on every field, so that trades that opened together give the same result in any input order.
    bets = list(map(lost_bet, still_open_ms))
    for trade in finished:
        if trade.opened_ms is None:
            return None
        bets.append((trade.opened_ms, False, trade.closed_ms, trade.r_millionths))
    return evidence_of_sorted(sorted(bets))


def lost_bet(opened_ms: int) -> Bet:
    return opened_ms, True, opened_ms, -MILLION


def evidence_of_sorted(bets: Iterable[Bet]) -> float:
    """One pass, which holds only what each coming day pays back to each pot."""
    pots = [ONE] * len(STAKE_SHARES)
    due: dict[int, list[Decimal]] = {}
    due_days: list[int] = []

    def pay_back(before_day: float) -> None:
        while due_days and due_days[0] < before_day:
            pots[:] = (pot + paid for pot, paid in zip(pots, due.pop(heappop(due_days)), strict=True))

    with localcontext(_POTS):
        for day, opened in groupby(bets, lambda bet: bet[0] // DAY_MS):
            pay_back(day)
            betting = [(index, share) for index, share in enumerate(STAKE_SHARES) if pots[index] > 0]
            for _, _, closed_ms, r_millionths in opened:
                last_day = max(day, closed_ms // DAY_MS)
                if last_day not in due:
                    due[last_day] = [ZERO] * len(pots)
                    heappush(due_days, last_day)
                owed, payout = due[last_day], Decimal(MILLION + r_millionths) / MILLION
                for index, share in betting:
                    stake = share * pots[index]
                    pots[index] -= stake
                    owed[index] += stake * payout
        pay_back(math.inf)
        mean = sum(pots, ZERO) / len(pots)
    return min(float(max(ZERO, mean)), MAX_EVIDENCE)


def confirmed(evidence_by_agent: Mapping[Key, float], ever_traded: int) -> set[Key]:
    """The e-BH (Benjamini-Hochberg) rule. `ever_traded` counts all agents that ever traded, delisted or not."""
    threshold = CONFIRMING_EVIDENCE * max(LEAST_FIELD, ever_traded)
    best_first = sorted(evidence_by_agent, key=evidence_by_agent.__getitem__, reverse=True)
    passing = (k for k, agent in enumerate(best_first, 1) if Fraction(evidence_by_agent[agent]) * k >= threshold)
    return set(best_first[: max(passing, default=0)])
