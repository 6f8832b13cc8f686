"""Leagues that run in the test's own process, on virtual time.

with World() as world, Exchange(world=world) as exchange, InProcessServer(tmp_path, exchange) as server:
    trader = server.join()
    world.advance(60)
"""

from contextlib import contextmanager

from tests.support.exchange import Exchange
from tests.support.inprocess.server import InProcessServer
from tests.support.inprocess.world import World

__all__ = ["InProcessServer", "World", "running_league"]


@contextmanager
def running_league(folder, env=None, **options):
    """A server with a world and an exchange of its own, for a fixture that several tests share."""
    with (
        World() as world,
        Exchange(world=world) as exchange,
        InProcessServer(folder, exchange, env, **options) as server,
    ):
        yield server
