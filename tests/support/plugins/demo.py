"""The demo with its month of history."""

import pytest

from tests.support.demo import DemoServer, copied_demo


@pytest.fixture(scope="session")
def first_demo(tmp_path_factory):
    """The start that played the month, since stopped."""
    with DemoServer(tmp_path_factory.mktemp("demo")) as server:
        assert server.stop() == 0
    return server


@pytest.fixture
def demo(first_demo, tmp_path):
    """A running copy of the month. The tests that use it share a worker, so it is played once."""
    with copied_demo(first_demo, tmp_path) as server:
        yield server
