"""The released name of `agents_house.strategies.strategy`."""

from agents_house.strategies.strategy import *  # noqa: F403
