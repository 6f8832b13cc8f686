"""Scheduled backups, each made by a child process."""

import asyncio
import logging
import os
import shutil
import sys
from contextlib import closing
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import make_url

from app.backoff import Backoff
from app.child_process import run_module
from app.engine.times import SECOND_MS, to_datetime
from app.runtime.league import League
from app.settings import SetupError
from app.store.backup import back_up
from app.store.db.database import Database, StoreError
from app.store.identity import read_fact
from app.store.queries.operator.health import LastBackup, read_last_backup, write_last_backup

log = logging.getLogger(__name__)

_BACKOFF = Backoff(30, 1800)
_LOOK_S = 60
_NICENESS = 10


class BackupJob(Struct, frozen=True):
    """`store` is in the name of each file, so that leagues can share a folder and delete only their own."""

    database_url: str
    secret: bytes
    store: str
    folder: str
    now_ms: int
    kept: int
    min_free_bytes: int

    @property
    def file(self) -> Path:
        return Path(self.folder, f"league-{to_datetime(self.now_ms):%Y%m%dT%H%M%SZ}-{self.store}.jsonl.gz")


async def back_up_on_schedule(league: League) -> None:
    settings, pause_s = league.settings, 0.0
    if settings.backup_dir is None:
        await asyncio.Event().wait()
    while True:
        last, now_ms = await league.database.read(read_last_backup), league.clock.now_ms()
        store = (await league.database.read(read_fact, "store_id") or "")[:8]
        url, folder = league.database.url.render_as_string(hide_password=False), str(settings.backup_dir)
        job = BackupJob(url, league.secret, store, folder, now_ms, settings.backups_kept, settings.min_free_mb * 10**6)
        # After a restore or a change of folder, the last backup is not one of this series.
        is_in_series = Path(last.file).match(f"*-{store}.jsonl.gz") and Path(last.file).parent == job.file.parent
        is_recent = is_in_series and last.failure is None and 0 <= now_ms - last.made_ms < settings.backup_period_ms
        if is_recent and await _look_for(league, last):
            await asyncio.sleep(min(_LOOK_S, (last.made_ms + settings.backup_period_ms - now_ms) / SECOND_MS))
        elif (failure := await _attempt(job)) is None:
            size, pause_s = (await asyncio.to_thread(job.file.stat)).st_size, 0.0
            await league.database.write(write_last_backup, LastBackup(now_ms, str(job.file), size))
            log.info("Made the backup %s, of %d bytes", job.file.name, size)
        else:
            pause_s = _BACKOFF.next_pause_s(pause_s)
            log.error("A backup failed, and is tried again in %d s. %s", pause_s, failure)
            await league.database.write(write_last_backup, replace(last, failure=failure))
            await asyncio.sleep(pause_s)


async def _look_for(league: League, last: LastBackup) -> bool:
    """Records whether the file is gone, and returns whether its folder is still there.

    A file alone may have been moved off the host, and making it again each time would never end.
    """
    file = Path(last.file)
    if (is_gone := not await asyncio.to_thread(os.path.isfile, file)) != last.is_gone:
        await league.database.write(write_last_backup, replace(last, is_gone=is_gone))
    if not (has_folder := await asyncio.to_thread(os.path.isdir, file.parent)):
        log.warning("The folder of backups, %s, is gone, so a new backup is made now", file.parent)
    return has_folder


async def _attempt(job: BackupJob) -> str | None:
    """Returns why it failed, or None."""
    failure = await run_module(__name__, msgspec.json.encode(job))
    return failure and f"Its {failure}"


def make_backup(job: BackupJob) -> None:
    """Old backups are deleted only once the new one is whole, so failures never eat into them."""
    folder, pattern = job.file.parent, f"league-[0-9]*Z-{job.store}.jsonl.gz"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Left by a backup that was killed.
        for draft in folder.glob(f".{pattern}.*.part"):
            draft.unlink()
        earlier = sorted(set(folder.glob(pattern)) - {job.file})
        # The store may be on the same disk, and must not be the one to find it full.
        needed = job.min_free_bytes + (earlier[-1].stat().st_size if earlier else 0)
        if (free := shutil.disk_usage(folder).free) < needed:
            raise SetupError(f"{folder} has {free // 10**6:,} MB free, and a backup needs {needed // 10**6:,} MB.")
        with closing(Database(make_url(job.database_url))) as database:
            back_up(database, job.secret, job.now_ms, job.file)
        for spare in earlier[: max(0, len(earlier) + 1 - job.kept)]:
            spare.unlink()
    except OSError as error:
        raise SetupError(f"Cannot write in {folder}: {error.strerror}.") from error


def _main() -> None:
    os.nice(_NICENESS)
    try:
        make_backup(msgspec.json.decode(sys.stdin.buffer.read(), type=BackupJob))
    except (SetupError, StoreError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    _main()
