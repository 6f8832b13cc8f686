"""`league doctor --capture`: all that the venues sent, as JSON lines. docs/doctor.md gives the format."""

import json
from pathlib import Path

from app.cli.checkup.finding import Finding
from app.clock import Clock
from app.version import release_version

_FORMAT = 1
_LARGEST_BYTES = 1_000_000_000


class Capture:
    """Lines are written as they come, so a soak that is cut short leaves a file that can be read."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = path.open("x", encoding="ascii")
        self._lines = self._size = 0
        self._stopped: str | None = None
        self._write({"capture": _FORMAT, "release": release_version()})

    def add(self, clock: Clock, venue: str, **fields: object) -> None:
        """Bytes that are not UTF-8 are kept as lone surrogates, which Python's `surrogateescape` turns back."""
        texts = {
            name: each.decode(errors="surrogateescape") for name, each in fields.items() if isinstance(each, bytes)
        }
        self._write({"at_ms": clock.now_ms(), "venue": venue} | fields | texts)

    def finish(self) -> Finding:
        try:
            self._file.close()
        except OSError as error:
            self._stopped = error.strerror
        text = f"{self._path} holds {self._lines - 1:,} frames and answers"
        if self._stopped is not None:
            return Finding("FAULT", "capture", f"{text}, and lacks the rest: {self._stopped}.")
        return Finding("ok", "capture", f"{text}.")

    def _write(self, value: dict[str, object]) -> None:
        if self._stopped is not None:
            return
        try:
            self._size += self._file.write(json.dumps(value) + "\n")
            self._lines += 1
        except OSError as error:
            self._stopped = error.strerror
        if self._size > _LARGEST_BYTES:
            self._stopped = f"a capture stops at {_LARGEST_BYTES // 10**6:,} MB"
