"""Flags for the three known ways in which a skill score can overstate skill."""

from enum import StrEnum
from fractions import Fraction

from app.engine.money import plain
from app.engine.rulebook import Scoring


class Flag(StrEnum):
    PROVISIONAL = "provisional"
    OPEN_LOSSES = "open_losses"
    SMALL_MOVES = "small_moves"


def raised_flags(
    rules: Scoring, *, trading_days: int, skill: Fraction, skill_with_open: Fraction, mean_size_r: Fraction
) -> tuple[Flag, ...]:
    applies = {
        Flag.PROVISIONAL: trading_days < rules.candidate_days,
        Flag.OPEN_LOSSES: skill - skill_with_open > Fraction(rules.open_losses_gap) or skill_with_open <= 0 < skill,
        Flag.SMALL_MOVES: mean_size_r < Fraction(rules.small_moves_below),
    }
    return tuple(flag for flag in Flag if applies[flag])


def explain(flag: Flag, rules: Scoring) -> str:
    """One sentence to show wherever the flag shows."""
    match flag:
        case Flag.PROVISIONAL:
            return (
                f"Trades finished on fewer than {rules.candidate_days} days, "
                "so the range may look much narrower than it is."
            )
        case Flag.OPEN_LOSSES:
            return (
                f"Closing the open trades would lower the score by more than {plain(rules.open_losses_gap)}R, "
                "or take it from above zero to zero or less."
            )
        case Flag.SMALL_MOVES:
            return (
                f"The average trade won or lost less than {plain(rules.small_moves_below)}R, "
                "so a few wins among near-zero trades can pass for steady skill."
            )
