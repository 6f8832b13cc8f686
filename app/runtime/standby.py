"""Leader election: runs a duty (the engine or the jobs) only while this process holds its lease."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from prometheus_client import Gauge

from app.concurrency import end
from app.store.db.database import StoreError
from app.store.db.ownership import Deposed, Duty, Lease

log = logging.getLogger(__name__)

_LOOK_S = 0.1
_PAUSE_S = 1


async def whenever_leading(duty: Duty, lease: Lease, work: Callable[[], Awaitable[None]], leading: Gauge) -> None:
    """Stands by until the lease is won, works until it is lost, and so on until cancelled."""
    leading.labels(duty).set(0)
    while True:
        if not lease.is_held:
            log.info("Standing by for the %s duty", duty)
        while not lease.is_held:
            lease.pulse()
            await asyncio.sleep(_LOOK_S)
        log.info("Taking over the %s duty", duty)
        leading.labels(duty).set(1)
        working = asyncio.ensure_future(work())
        try:
            while not working.done() and lease.is_held is not False:
                lease.pulse()
                await asyncio.wait([working], timeout=_LOOK_S)
        finally:
            await end(working)
        leading.labels(duty).set(0)
        error = None if working.cancelled() else working.exception()
        if error is not None and not isinstance(error, Deposed | StoreError):
            raise error
        log.warning("Giving up the %s duty: %s", duty, error or "another process has its lease")
        await asyncio.sleep(_PAUSE_S)
