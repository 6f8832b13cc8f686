"""An `async def` test that uses `world`, and is not marked for anyio, runs on the world's loop."""

import inspect
from functools import partial

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    test, fixtures = pyfuncitem.obj, pyfuncitem.funcargs
    if "world" not in fixtures or "anyio_backend" in fixtures or not inspect.iscoroutinefunction(test):
        return None
    fixtures["world"].run(partial(test, **{name: fixtures[name] for name in inspect.signature(test).parameters}))
    return True
