"""Saves the usage of each venue's rate limits, so that they hold across a restart or a takeover."""

from collections.abc import Iterable
from functools import partial

import msgspec
from sqlmodel import Session

from app.clock import Machine
from app.store.db.database import Database, StoreError
from app.store.db.ownership import Deposed, check_epoch
from app.store.identity import read_fact, write_fact
from app.venues.common.spending import SavedSpending
from app.venues.source import Source


async def resume_spending(sources: Iterable[Source], database: Database, epoch: int, machine: Machine) -> None:
    """Restores the saved usage. Call it after raising the epoch, and before any request to a venue."""
    for source in sources:
        for limit in source.rate_limits():
            fact = f"spending:{limit.name}"
            text = await database.read(read_fact, fact)
            saved = None if text is None else msgspec.json.decode(text, type=SavedSpending)
            limit.spending.resume(saved, partial(_save, database, epoch, fact), machine)


async def _save(database: Database, epoch: int, fact: str, spending: SavedSpending) -> bool:
    """A deposed engine cannot save, and so cannot spend what its successor counts on. The writer reports failures."""

    def write(session: Session) -> None:
        check_epoch(session, epoch)
        write_fact(session, fact, msgspec.json.encode(spending).decode())

    try:
        await database.write(write)
    except (StoreError, Deposed):
        return False
    return True
