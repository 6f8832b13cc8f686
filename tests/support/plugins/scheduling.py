"""Decides which tests share a worker, and which start first."""

import pytest

# The longest, so that no worker is still busy with one when the others have finished.
FIRST = (
    "tests/runtime/test_faults.py",
    "tests/cli/test_demo.py",
    "tests/web/site/test_browser.py",
    "tests/deploy/test_compose.py",
    "tests/runtime/test_durability.py",
    "tests/runtime/test_roles.py",
    "tests/release/",
    "tests/engine/test_simulation.py",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        # Or each worker would build these fixtures again.
        if "first_demo" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("demo"))
        elif _uses_a_module_fixture(item) and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.nodeid.partition("::")[0]))
    items.sort(key=_place)


def _uses_a_module_fixture(item):
    return any(definitions[-1].scope == "module" for definitions in item._fixtureinfo.name2fixturedefs.values())


def _place(item):
    return next((place for place, path in enumerate(FIRST) if item.nodeid.startswith(path)), len(FIRST))
