"""Evidence of an edge, as a betting e-value that stays valid when checked nightly, and the Confirmed mark."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal, localcontext
from fractions import Fraction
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


def evidence(finished: Iterable[Trade], still_open_ms: Iterable[int] = ()) -> float | None:
    """The mean pot once every finished trade has paid back, or None if a trade's opening time is unknown.

    `still_open_ms` are the opening times of unfinished trades, whose stakes count as lost.
    """
    # Sorted on every field, so that trades that opened together give the same result in any input order.
    bets = [(opened_ms, True, opened_ms, -MILLION) for opened_ms in still_open_ms]
    for trade in finished:
        if trade.opened_ms is None:
            return None
        bets.append((trade.opened_ms, False, trade.closed_ms, trade.r_millionths))
    bets.sort()

    with localcontext(_POTS):
        by_day: defaultdict[int, list[tuple[int, Decimal]]] = defaultdict(list)
        for opened_ms, _, closed_ms, r_millionths in bets:
            last_day = max(opened_ms, closed_ms) // DAY_MS
            by_day[opened_ms // DAY_MS].append((last_day, Decimal(MILLION + r_millionths) / MILLION))
            by_day.setdefault(last_day, [])
        days = sorted(by_day.items())
        mean = sum((_final_pot(share, days) for share in STAKE_SHARES), ZERO) / len(STAKE_SHARES)
    return min(float(max(ZERO, mean)), MAX_EVIDENCE)


def _final_pot(share: Decimal, days: list[tuple[int, list[tuple[int, Decimal]]]]) -> Decimal:
    pot = ONE
    due: defaultdict[int, Decimal] = defaultdict(Decimal)
    for day, opened in days:
        if pot > 0:
            for last_day, payout in opened:
                stake = share * pot
                pot -= stake
                due[last_day] += stake * payout
        pot += due.pop(day, ZERO)
    return pot


def confirmed(evidence_by_agent: Mapping[Key, float], ever_traded: int) -> set[Key]:
    """The e-BH (Benjamini-Hochberg) rule. `ever_traded` counts all agents that ever traded, delisted or not."""
    threshold = CONFIRMING_EVIDENCE * max(LEAST_FIELD, ever_traded)
    best_first = sorted(evidence_by_agent, key=evidence_by_agent.__getitem__, reverse=True)
    passing = (k for k, agent in enumerate(best_first, 1) if Fraction(evidence_by_agent[agent]) * k >= threshold)
    return set(best_first[: max(passing, default=0)])
