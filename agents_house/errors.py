"""The released name of `skill_league.errors`."""

from skill_league.errors import *
