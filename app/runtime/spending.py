"""Saves the usage of each venue's rate limits, so that they hold across a restart or a takeover."""

import asyncio
import logging
from collections.abc import Iterable
from functools import partial

import msgspec

from app.clock import Machine
from app.store.db.database import Database, StoreError
from app.store.identity import read_fact, write_fact
from app.venues.common.spending import SavedSpending
from app.venues.source import Source

log = logging.getLogger(__name__)

_SAVE_TIMEOUT_S = 1.0


async def resume_spending(sources: Iterable[Source], database: Database, machine: Machine) -> None:
    """Restores the saved usage. Call it before any request to a venue."""
    for source in sources:
        for limit in source.rate_limits():
            fact = f"spending:{limit.name}"
            text = await database.read(read_fact, fact)
            saved = None if text is None else msgspec.json.decode(text, type=SavedSpending)
            limit.spending.resume(saved, partial(_save, database, fact), machine)


async def _save(database: Database, fact: str, spending: SavedSpending) -> None:
    """A failing store must not hold up prices. The writer reports such failures, so this does not."""
    try:
        async with asyncio.timeout(_SAVE_TIMEOUT_S):
            await database.write(write_fact, fact, msgspec.json.encode(spending).decode())
    except (StoreError, TimeoutError) as error:
        log.debug("The fact %s was not saved: %r", fact, error)
