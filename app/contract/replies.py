"""Shapes that many replies share. Decimals go out as plain strings, and times as RFC 3339 text in UTC."""

from typing import Annotated

from msgspec import Meta, Struct

from app.engine.times import rfc3339

Time = Annotated[str, Meta(extra_json_schema={"format": "date-time"})]


def time_or_none(at_ms: int | None) -> Time | None:
    return None if at_ms is None else rfc3339(at_ms)


class HeadView(Struct, frozen=True, gc=False):
    """The last entry of the agent's ledger. Keep it: `league verify --head` then detects a rewrite or a cut."""

    seq: int
    hash: str
