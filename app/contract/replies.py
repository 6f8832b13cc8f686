"""Shapes that many replies share."""

from app.engine.times import rfc3339
from skill_league.types.common import *
from skill_league.types.common import Time as Time


def time_or_none(at_ms: int | None) -> Time | None:
    return None if at_ms is None else rfc3339(at_ms)
