"""The demo with its month of history."""

import shutil

import pytest

from app.engine.times import MINUTE_MS
from tests.support.demo import NOW_MS, DemoServer


@pytest.fixture(scope="session")
def first_demo(tmp_path_factory):
    """The start that played the month, since stopped."""
    with DemoServer(tmp_path_factory.mktemp("demo")) as server:
        assert server.stop() == 0
    return server


@pytest.fixture
def demo(first_demo, tmp_path):
    """A running copy of the month. The tests that use it share a worker, so it is played once."""
    shutil.copytree(first_demo.data_dir, tmp_path / "data")
    with DemoServer(tmp_path, at_ms=NOW_MS + 10 * MINUTE_MS) as server:
        yield server
