"""The released name of `agents_house.runner.rule_agent`."""

from agents_house.runner.rule_agent import *  # noqa: F403
