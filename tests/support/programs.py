"""Finds the outside programs that some tests need."""

import os
import shutil
from pathlib import Path

import pytest

CHROMIUM_NAMES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)


def missing(reason):
    """Skips the test, or fails it in CI, where a skip would hide that nothing was checked."""
    __tracebackhide__ = True
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(f"{reason}, and CI may not skip for that", pytrace=False)
    pytest.skip(reason)


def require_program(title, *names):
    """The path of the first of `names` that is installed."""
    __tracebackhide__ = True
    for name in names:
        if path := shutil.which(name):
            return path
    return missing(f"{title} is not installed (no {names[0]} on PATH)")


def require_postgres_folder():
    """The folder of PostgreSQL's server programs, which Debian keeps off PATH."""
    __tracebackhide__ = True
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    return Path(require_program("PostgreSQL", "initdb", *reversed(debian))).resolve().parent
