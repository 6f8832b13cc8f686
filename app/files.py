"""Writing a file so that no crash leaves half of it, and reading text however an editor saved it."""

import codecs
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def owner_only(path: str, flags: int) -> int:
    """An opener for files that no other user may read."""
    return os.open(path, flags, 0o600)


@contextmanager
def whole_file(path: Path, *, private: bool = False, previous: Path | None = None) -> Iterator[BinaryIO]:
    """Replaces `path` atomically on leaving. The old file moves to `previous`, if that is given."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        with open(draft, "xb", opener=owner_only if private else None) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if previous is not None and path.exists():
            path.replace(previous)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    # A rename outlives a power cut only once its folder is synced.
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def decoded(data: bytes, errors: str = "strict") -> str:
    """UTF-8, or the UTF-16 that a byte-order mark announces."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_wide else "utf-8-sig", errors)
