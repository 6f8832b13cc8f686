"""The released name of `agents_house.strategies.actions`."""

from agents_house.strategies.actions import *  # noqa: F403
