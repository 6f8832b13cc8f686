"""Times as milliseconds since the epoch. The client shares them."""

from skill_league.times import *
