from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from app.access.connection_limits import ConnectionLimits
from app.engine.refusal import Refusal


def call(agent, address, house=False):
    league = SimpleNamespace(secret=b"secret")
    return SimpleNamespace(league=league, address=address, agent=SimpleNamespace(id=agent, is_vouched_for=house))


def test_each_bound_refuses_by_name_and_every_place_comes_back():
    limits = ConnectionLimits("sockets", per_agent=2, per_address=3, in_total=5)

    def hold(*who, **options):
        stack.enter_context(limits.held_by(call(*who, **options)))

    for _ in range(2):
        with ExitStack() as stack:
            hold(1, "2001:db8::1")
            hold(1, "2001:db8::2")
            with pytest.raises(Refusal, match="Your agent has 2 sockets"):
                hold(1, "192.0.2.1")
            hold(2, "2001:db8::3")
            with pytest.raises(Refusal, match="Your address has 3 sockets"):
                hold(3, "2001:db8::4")
            hold(4, "2001:db8::4", house=True)
            hold(3, "192.0.2.1")
            with pytest.raises(Refusal, match="The server has 5 sockets") as full:
                hold(5, "192.0.2.2")
            assert full.value.code == "unavailable"
