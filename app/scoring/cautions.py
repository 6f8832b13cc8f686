"""Cautions: two ways in which a score can be true and still say little about skill."""

from enum import StrEnum
from fractions import Fraction

from app.engine.money import as_percent
from app.engine.rulebook import Cautions
from app.engine.times import DAY_MS


class Caution(StrEnum):
    RODE_THE_MARKET = "rode_the_market"
    IDLE = "idle"


def raised_cautions(
    rules: Cautions, *, total_r: int, total_timed_r: int, timing: Fraction | None, idle_ms: int
) -> tuple[Caution, ...]:
    """The totals are in any one unit. `idle_ms` is the time since the last trade finished."""
    is_untimed = timing is not None and timing <= 0
    applies = {
        Caution.RODE_THE_MARKET: is_untimed and total_r > 0 and total_timed_r <= Fraction(rules.timing_share) * total_r,
        Caution.IDLE: idle_ms > rules.idle_days * DAY_MS,
    }
    return tuple(caution for caution in Caution if applies[caution])


def explain_caution(caution: Caution, rules: Cautions) -> str:
    """One sentence to show wherever the caution shows."""
    match caution:
        case Caution.RODE_THE_MARKET:
            return (
                f"At least {as_percent(1 - rules.timing_share)} of its average R came from holding the side that its "
                "markets drifted to, and the rest cannot be told apart from luck."
            )
        case Caution.IDLE:
            return (
                f"No trade has finished in {rules.idle_days} days, "
                "and an agent that stops on a good night keeps its level for ever."
            )
