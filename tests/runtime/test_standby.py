import asyncio
from contextlib import suppress
from types import SimpleNamespace

import pytest

from app.concurrency import end
from app.runtime.metrics import Metrics
from app.runtime.standby import whenever_leading
from tests.support.exchange_clients import until

pytestmark = pytest.mark.anyio


async def test_work_that_swallows_a_cancellation_is_still_given_up_and_can_be_taken_up_again():
    lease, terms = SimpleNamespace(is_held=True, pulse=lambda: None), []

    async def work():
        terms.append("began")
        try:
            with suppress(asyncio.CancelledError):
                await asyncio.Event().wait()
            await asyncio.Event().wait()
        finally:
            terms.append("ended")

    standing = asyncio.create_task(whenever_leading("engine", lease, work, Metrics(lambda: 0).leading))
    await until(lambda: terms)
    lease.is_held = False
    await until(lambda: len(terms) == 2)
    lease.is_held = True
    await until(lambda: len(terms) == 3)
    await end(standing)
    assert terms == ["began", "ended", "began", "ended"]
