"""The hash chain."""

import json
from hashlib import sha256
from typing import Any

from app.verify.entries import LedgerEntry, shaped
from app.verify.faults import CannotCheck, require

_FORMAT_VERSION = 1


def hash_of(entry: dict[str, Any]) -> str:
    hashed = {key: value for key, value in entry.items() if key != "hash"}
    text = json.dumps(hashed, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return sha256(text.encode(errors="surrogatepass")).hexdigest()


class Chain:
    def __init__(self) -> None:
        self.agent: int | None = None
        self.seq = 0
        self.hash = "0" * 64

    def extend(self, value: dict[str, Any]) -> LedgerEntry:
        entry = shaped(value, LedgerEntry)
        require(entry.hash == hash_of(value), "its content does not give its hash, so it has been changed")
        require(entry.seq == self.seq + 1, f"it is missing or out of order: entry {entry.seq} stands in its place")
        require(entry.prev == self.hash, "its prev is not the hash of the entry before it, so one of them was replaced")
        require(self.agent in (None, entry.agent), f"it belongs to agent {entry.agent}, not to agent {self.agent}")
        require(entry.v >= _FORMAT_VERSION, f"there is no format {entry.v}")
        if entry.v > _FORMAT_VERSION:
            raise CannotCheck(f"Entry {entry.seq} is in format {entry.v}, which needs a newer version of this program.")
        self.agent, self.seq, self.hash = entry.agent, entry.seq, entry.hash
        return entry
