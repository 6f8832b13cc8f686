"""What the store keeps of the league's health: the latest status, the latest backup, and its own size over time."""

import msgspec
from msgspec import Struct
from sqlmodel import Session

from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS
from app.store.db.size import store_bytes
from app.store.identity import first_written, read_fact, write_fact

JOBS_REPORT_MS = MINUTE_MS // 2

_STATUS, _BACKUP, _SIZES, _JOBS_SEEN = "status", "backup", "store_sizes", "jobs_seen_ms"
_SIZES_KEPT_MS = 7 * DAY_MS


class Reading(Struct, frozen=True, omit_defaults=True):
    """One line of the league's health. `text` is public once it is a trouble, and `detail` is only for the operator.

    A reading that `is_bad` becomes a trouble when it has lasted `patience_ms`. Its `subject` must not change meanwhile.
    """

    subject: str
    text: str
    is_bad: bool = False
    detail: str = ""
    patience_ms: int = MINUTE_MS
    # Worth the operator's eye, but never a trouble.
    is_note: bool = False

    @property
    def whole_text(self) -> str:
        return f"{self.text} {self.detail}".strip()


class Trouble(Struct, frozen=True):
    """A bad reading that has lasted, and been announced. `seen_ms` is when any process last had it."""

    since_ms: int
    seen_ms: int


class Status(Struct, frozen=True):
    at_ms: int = 0
    readings: list[Reading] = []
    troubles: dict[str, Trouble] = {}


class LastBackup(Struct, frozen=True):
    """The latest scheduled backup that was made, and why the attempts since then have failed."""

    made_ms: int = 0
    file: str = ""
    size: int = 0
    failure: str | None = None
    # As the jobs worker last saw it. Other roles may not see its folder.
    is_gone: bool = False


def read_status(session: Session, *, lock: bool = False) -> Status:
    text = first_written(session, _STATUS, "{}") if lock else read_fact(session, _STATUS)
    return msgspec.json.decode(text or "{}", type=Status)


def write_status(session: Session, status: Status) -> None:
    write_fact(session, _STATUS, msgspec.json.encode(status).decode())


def read_last_backup(session: Session) -> LastBackup:
    return msgspec.json.decode(read_fact(session, _BACKUP) or "{}", type=LastBackup)


def write_last_backup(session: Session, backup: LastBackup) -> None:
    write_fact(session, _BACKUP, msgspec.json.encode(backup).decode())


def store_sizes(session: Session) -> list[tuple[int, int]]:
    """Times and bytes over the last week, oldest first."""
    return msgspec.json.decode(read_fact(session, _SIZES) or "[]", type=list[tuple[int, int]])


def read_jobs_seen_ms(session: Session) -> int:
    return int(read_fact(session, _JOBS_SEEN) or 0)


def write_jobs_report(session: Session, now_ms: int) -> None:
    """Records that the jobs worker is alive and, once an hour, the store's size."""
    write_fact(session, _JOBS_SEEN, str(now_ms))
    sizes = [each for each in store_sizes(session) if now_ms - _SIZES_KEPT_MS <= each[0] <= now_ms]
    if not sizes or now_ms - sizes[-1][0] >= HOUR_MS:
        write_fact(session, _SIZES, msgspec.json.encode([*sizes, (now_ms, store_bytes(session))]).decode())
