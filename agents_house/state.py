"""State that survives restarts and crashes: a JSON file that only its owner can read, and its previous copy."""

import asyncio
import logging
import os
import threading
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

log = logging.getLogger(__name__)

_T = TypeVar("_T")


class StateError(Exception):
    """State cannot be read or written. The message says what to mend."""


def private(path: str, flags: int) -> int:
    """An opener for files that no other user may read."""
    return os.open(path, flags, 0o600)


class StateFile(Generic[_T]):
    """Loads at once. Change `value` in place or assign to it, then `save`."""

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
        fresh = self._path.with_name(f"{self._path.name}.new")
        with self._lock:
            # A save whose caller was cancelled may still be on its way, and must not undo a later one.
            if number < self._written:
                return
            try:
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                fresh.unlink(missing_ok=True)
                with open(fresh, "xb", opener=private) as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                # Between the two renames the previous copy is the latest state, and loading falls back to it.
                if self._is_sound and self._path.exists():
                    self._path.replace(self._previous)
                fresh.replace(self._path)
                _sync_folder(self._path.parent)
            except OSError as error:
                raise StateError(f"Cannot write {self._path}: {error.strerror}.") from None
            self._written, self._is_sound = number, True


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
