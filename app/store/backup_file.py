"""The backup file format: JSON lines in gzip, the same from either database.

The first line is a `Header`. Each table is a `Section` and then its rows, as arrays with bytes in base64.
The last line is a `Seal`: the SHA-256 of every line before it.
"""

import gzip
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec import Struct

from app.files import whole_file
from app.settings import SetupError
from app.version import release_version

_FORMAT = 1
_GZIP_MAGIC = b"\x1f\x8b"
_LONGEST_HEADER = 2**20


class Header(Struct, frozen=True, tag_field="is", tag="skill-league-backup"):
    format: int
    schema: str
    made_ms: int
    secret: bytes
    # The first release did not name itself.
    release: str = ""

    @classmethod
    def of(cls, schema: str, made_ms: int, secret: bytes) -> "Header":
        return cls(_FORMAT, schema, made_ms, secret, release_version())


class Section(Struct, frozen=True, tag_field="is", tag="table"):
    name: str
    columns: list[str]


class Seal(Struct, frozen=True, tag_field="is", tag="seal"):
    sha256: str


@contextmanager
def writing_backup(path: Path, header: Header) -> Iterator[Callable[[object], None]]:
    """Yields a function that adds a section or a row."""
    digest = sha256()
    try:
        _check_replaceable(path)
        with whole_file(path, private=True) as file, gzip.GzipFile("", "wb", 3, file) as packed:

            def add(value: object) -> None:
                line = msgspec.json.encode(value) + b"\n"
                digest.update(line)
                packed.write(line)

            add(header)
            yield add
            add(Seal(digest.hexdigest()))
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from error


def _check_replaceable(path: Path) -> None:
    """Refuses to overwrite anything but a backup, in case a typo names the database, the secret or a recording."""
    if path.exists() and not (path.is_file() and (path.stat().st_size == 0 or _begins_as_backup(path))):
        raise SetupError(f"{path} exists and is not a backup, so it is left alone. Give the name of a new file.")


def _begins_as_backup(path: Path) -> bool:
    with closing(read_backup(path)) as items:
        try:
            next(items)
        except SetupError:
            return False
    return True


def read_backup(path: Path) -> Generator[Header | Section | bytes]:
    """Yields the header, then sections and their undecoded rows. The checksum is verified only at the end."""
    damaged = SetupError(f"{path} has been cut short or altered since it was made. Nothing was restored.")
    try:
        with gzip.open(path) as file:
            first = file.readline(_LONGEST_HEADER)
            yield _header_in(first, path)
            digest = sha256(first)
            for line in file:
                item = line if line.startswith(b"[") else msgspec.json.decode(line, type=Section | Seal)
                if isinstance(item, Seal):
                    if item.sha256 == digest.hexdigest() and not file.read(1):
                        return
                    break
                digest.update(line)
                yield item
    except gzip.BadGzipFile as error:
        with path.open("rb") as plain:
            raise (damaged if plain.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC else _no_backup(path)) from error
    except (EOFError, zlib.error, msgspec.DecodeError, UnicodeError) as error:
        raise damaged from error
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from error
    raise damaged


def checked_header(path: Path) -> Header:
    """Returns the header, after verifying the whole file."""
    if path.exists() and not path.is_file():
        raise SetupError(f"{path} is not a regular file. A backup is read twice, so it cannot come through a pipe.")
    (header,) = (item for item in read_backup(path) if isinstance(item, Header))
    return header


class _Version(Struct, tag_field="is", tag="skill-league-backup"):
    """The only header field that a later format is sure to have."""

    format: int


def _header_in(line: bytes, path: Path) -> Header:
    try:
        if (found := msgspec.json.decode(line, type=_Version).format) > _FORMAT:
            raise SetupError(f"{path} was made by a newer release (its format is {found}). Upgrade the server first.")
        return msgspec.json.decode(line, type=Header)
    except (msgspec.DecodeError, UnicodeError):
        raise _no_backup(path) from None


def _no_backup(path: Path) -> SetupError:
    return SetupError(f"{path} is not a backup as `league admin backup` writes it: gzip, and not unpacked or edited.")
