"""The JSON objects in a stream of bytes, however it was saved: a line each, indented, or as one list."""

import codecs
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

from app.verify.faults import Fault, shown

_BETWEEN = re.compile(r"[\s,\[\]\ufeff\x1a\x1e]*")
_LONGEST_OBJECT = 1 << 20


def objects_in(chunks: Iterable[bytes]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object with the line on which it begins. Only a small part of the stream is held at a time."""
    pieces = _decoded(iter(chunks))
    text, at, line = "", 0, 1
    while True:
        between = _BETWEEN.match(text, at)
        assert between is not None
        line, at = line + between[0].count("\n"), between.end()
        if at < len(text) and text[at] != "{":
            found = text[at : at + 30].splitlines()[0]
            raise Fault(f"line {line} holds '{shown(found)}' where a JSON object should begin")
        try:
            value, end = _DECODER.raw_decode(text, at)
        except json.JSONDecodeError as error:
            if len(text) - at < _LONGEST_OBJECT and (more := next(pieces, None)) is not None:
                text, at = text[at:] + more, 0
                continue
            if at == len(text):
                return
            raise Fault(
                f"line {line} begins JSON that is broken or cut short ({error.msg.removesuffix(' at')})"
            ) from None
        except ValueError as error:
            raise Fault(f"line {line} {error}") from None
        yield line, value
        line, at = line + text.count("\n", at, end), end


def _decoded(chunks: Iterator[bytes]) -> Iterator[str]:
    first = next(chunks, b"")
    # A byte that cannot be decoded becomes U+FFFD, which fails the entry that it is in.
    return codecs.iterdecode(itertools.chain([first], chunks), json.detect_encoding(first), errors="replace")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuses duplicate keys: parsers disagree on which counts, so a forger could show each a different entry."""
    value = dict(pairs)
    if len(value) < len(pairs):
        raise ValueError("has a key twice")
    return value


def _whole(digits: str) -> int:
    if len(digits) > 20:
        raise ValueError(f"has the number {shown(digits)}, which is out of all range")
    return int(digits)


def _not_whole(number: str) -> NoReturn:
    raise ValueError(f"has the bare number {shown(number)}, and a ledger writes decimals as strings")


_DECODER = json.JSONDecoder(
    object_pairs_hook=_object, parse_int=_whole, parse_float=_not_whole, parse_constant=_not_whole
)
