"""The rulebook, which is also the reply of /api/rules."""

from skill_league.types.rules import *
