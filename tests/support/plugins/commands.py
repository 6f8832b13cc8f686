"""Makes a `league` command that runs in the test's process cheap to start."""

from functools import cache
from unittest import mock

import pytest
from typer.main import get_command


@pytest.fixture(scope="session", autouse=True)
def _build_the_command_line_once():
    """`CliRunner` would build it from the functions' signatures on every call."""
    with mock.patch("typer.testing._get_command", cache(get_command)):
        yield
