"""Fixtures that every test can use. Each module in tests/support/plugins/ is loaded as a plugin."""

import gc
import os
from pathlib import Path

import pytest

# Until the tests are collected: nearly all that an import makes lives for ever.
gc.disable()

TESTS = Path(__file__).resolve().parent

pytest_plugins = [
    f"tests.support.plugins.{module.stem}" for module in sorted((TESTS / "support" / "plugins").glob("[!_]*.py"))
]


def pytest_configure():
    # A developer's own settings must never point a test at a real league.
    for name in [name for name in os.environ if name.upper().startswith("LEAGUE_")]:
        del os.environ[name]


def pytest_collection_finish():
    """As a server does, or the collector would walk through every imported module again and again."""
    gc.freeze()
    gc.set_threshold(20_000, 20, 100)
    gc.enable()


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def shared():
    """The recordings and reference data beside the checkout. Optional everywhere, CI included."""
    folder = TESTS.parent.parent / "shared"
    if not folder.is_dir():
        pytest.skip("the recorded reference data is not beside this checkout")
    return folder
