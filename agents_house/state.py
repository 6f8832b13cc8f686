"""State that survives restarts and crashes: a JSON file that only its owner can read, and its previous copy."""

import asyncio
import logging
import threading
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from app.files import whole_file

log = logging.getLogger(__name__)

_T = TypeVar("_T")


class StateError(Exception):
    """State cannot be read or written. The message says what to fix."""


class StateFile(Generic[_T]):
    """Loads on construction. Change `value` in place or assign to it, then `save`."""

    def __init__(self, path: Path, kind: type[_T], initial: _T) -> None:
        self._path = path
        self._previous = path.with_name(f"{path.name}.previous")
        self._lock = threading.Lock()
        self._asked = self._written = 0
        self._is_sound = False
        self.value = self._load(kind, initial)

    async def save(self) -> None:
        self._asked += 1
        await asyncio.to_thread(self._write, self._asked, msgspec.json.format(msgspec.json.encode(self.value)))

    def _load(self, kind: type[_T], initial: _T) -> _T:
        faults = []
        for path in (self._path, self._previous):
            try:
                value = msgspec.json.decode(path.read_bytes(), type=kind)
            except FileNotFoundError:
                continue
            except OSError as error:
                raise StateError(f"Cannot read {path}: {error.strerror}.") from None
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                faults.append(f"{path} is damaged: {error}.")
                continue
            if faults:
                log.warning("%s Its previous copy is used.", faults[0])
            self._is_sound = path == self._path
            return value
        if faults:
            # Starting afresh would forget keys, or what has been spent today.
            raise StateError(f"{' '.join(faults)} Restore it, or delete it and its previous copy to start afresh.")
        return initial

    def _write(self, number: int, content: bytes) -> None:
        with self._lock:
            # A save whose caller was cancelled may still be on its way, and must not undo a later one.
            if number < self._written:
                return
            try:
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                # A crash between its two renames leaves only the previous copy, and loading falls back to that.
                with whole_file(self._path, private=True, previous=self._previous if self._is_sound else None) as file:
                    file.write(content)
            except OSError as error:
                raise StateError(f"Cannot write {self._path}: {error.strerror}.") from None
            self._written, self._is_sound = number, True
