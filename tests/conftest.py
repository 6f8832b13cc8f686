"""Fixtures that every test can use. Each module in tests/support/plugins/ is loaded as a plugin."""

import os
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parent

pytest_plugins = [
    f"tests.support.plugins.{module.stem}" for module in sorted((TESTS / "support" / "plugins").glob("[!_]*.py"))
]


def pytest_configure():
    # A developer's own settings must never point a test at a real league.
    for name in [name for name in os.environ if name.upper().startswith("LEAGUE_")]:
        del os.environ[name]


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
