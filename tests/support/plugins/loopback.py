"""Fails a test that reaches beyond this machine, itself or through a Python process that it starts."""

import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import pytest

SITE = str(Path(__file__).resolve().parent.parent / "site")
sys.path.append(SITE)
guard = import_module("loopback_guard")
REPORT = pytest.StashKey[Path]()


def pytest_configure(config):
    folder = tempfile.TemporaryDirectory(prefix="league-test-")
    config.add_cleanup(folder.cleanup)
    config.stash[REPORT] = Path(folder.name) / "refused.txt"
    os.environ[guard.REPORT_VARIABLE] = str(config.stash[REPORT])
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [SITE, os.environ.get("PYTHONPATH")]))
    # A proxy on loopback would carry a request outside unseen.
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = "*"
    guard.install()


@pytest.fixture(autouse=True)
def _stay_on_loopback(pytestconfig):
    yield
    report = pytestconfig.stash[REPORT]
    if report.exists():
        refused = sorted(set(report.read_text(encoding="utf-8").splitlines()))
        report.unlink()
        pytest.fail("\n".join(refused), pytrace=False)
