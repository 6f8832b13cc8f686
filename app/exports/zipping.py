"""A zip file that is sent as it is made, and ends with a manifest of its members' hashes."""

import asyncio
import hashlib
import io
from collections.abc import AsyncIterable, AsyncIterator, Mapping
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import msgspec

from app.engine.codec import encode
from app.engine.times import to_datetime

# A name, and the bytes.
Member = tuple[str, AsyncIterable[bytes]]

# About a millisecond of compressing.
_PIECE_BYTES = 32 * 1024


class _WriteBuffer(io.RawIOBase):
    """A buffer that cannot seek, so that zipfile writes each member's size after its data."""

    def __init__(self) -> None:
        self._written = bytearray()

    def write(self, data: Any) -> int:
        self._written += data
        return len(data)

    def drain(self) -> bytes:
        written, self._written = bytes(self._written), bytearray()
        return written


async def zipped(members: AsyncIterable[Member], about: Mapping[str, object], dated_ms: int) -> AsyncIterator[bytes]:
    """The same members give the same bytes. `about` goes into the manifest."""

    def info(name: str) -> ZipInfo:
        header = ZipInfo(name, to_datetime(dated_ms).timetuple()[:6])
        header.compress_type, header.external_attr = ZIP_DEFLATED, 0o644 << 16
        return header

    buffer, files = _WriteBuffer(), []
    with ZipFile(buffer, "w") as archive:
        async for name, chunks in members:
            digest, size = hashlib.sha256(), 0
            with archive.open(info(name), "w", force_zip64=True) as member:
                async for chunk in chunks:
                    for start in range(0, len(chunk), _PIECE_BYTES):
                        piece = chunk[start : start + _PIECE_BYTES]
                        digest.update(piece)
                        size += member.write(piece)
                        await asyncio.sleep(0)
                    if written := buffer.drain():
                        yield written
            files.append({"path": name, "bytes": size, "sha256": digest.hexdigest()})
        archive.writestr(info("manifest.json"), readable_json({**about, "files": files}))
    yield buffer.drain()


def readable_json(value: object) -> bytes:
    return msgspec.json.format(encode(value)) + b"\n"
