"""The operator's notice to agents and visitors."""

import msgspec
from msgspec import Struct
from sqlmodel import Session

from app.store.identity import read_fact, write_fact

_NOTICE = "notice"


class Notice(Struct, frozen=True):
    """An empty text is no notice."""

    text: str = ""
    until_ms: int | None = None

    def text_at(self, now_ms: int) -> str | None:
        return self.text if self.text and (self.until_ms is None or now_ms < self.until_ms) else None


def read_notice(session: Session) -> Notice:
    return msgspec.json.decode(read_fact(session, _NOTICE) or "{}", type=Notice)


def write_notice(session: Session, notice: Notice) -> None:
    write_fact(session, _NOTICE, msgspec.json.encode(notice).decode())
