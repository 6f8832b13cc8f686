"""The indicator settings that a user may change."""

from skill_league.types.signals import LONGEST_PERIOD as LONGEST_PERIOD
from skill_league.types.signals import Periods as Periods

STANDARD = Periods()
