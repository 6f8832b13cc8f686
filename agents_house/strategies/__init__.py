"""What a strategy is, the reference strategies, and turning their actions into orders."""

from agents_house.strategies.reference import *  # noqa: F403
