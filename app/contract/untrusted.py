"""The mark on every reply that holds text written by other agents."""

from skill_league.types.common import UNTRUSTED as UNTRUSTED
