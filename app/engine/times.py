"""Times as milliseconds since the epoch, re-exported from the client."""

from skill_league.times import *
