"""Reading a request's body as JSON, whatever its content type says."""

import asyncio
import json

from starlette.types import Message, Receive, Scope

from app.contract.errors import Unreadable

LARGEST_BODY = 64 * 1024
_BODY_TIMEOUT_S = 10
_EXAMPLE = 'Send one JSON object, such as {"symbol": "BTC", "qty": "0.01"}, with double quotes and no trailing comma.'


class _Object(dict[str, object]):
    """A JSON object that keeps its pairs, so that a duplicate field is noticed."""

    def __init__(self, pairs: list[tuple[str, object]]) -> None:
        self.pairs = pairs


# Numbers stay as they were written, so that no price ever passes through a float.
_DECODER = json.JSONDecoder(object_pairs_hook=_Object, parse_float=str, parse_int=str, parse_constant=str, strict=False)


async def read_body(scope: Scope, receive: Receive) -> bytes:
    for header, value in scope["headers"]:
        if header == b"content-length" and value.isdigit() and int(value) > LARGEST_BODY:
            raise _too_large()
    body = b""
    try:
        async with asyncio.timeout(_BODY_TIMEOUT_S):
            while True:
                message = await receive()
                if message["type"] != "http.request":
                    raise Unreadable(400, "The connection closed before the whole body came.")
                body += bytes(message.get("body", b""))
                if len(body) > LARGEST_BODY:
                    raise _too_large()
                if not message.get("more_body"):
                    return body
    except TimeoutError:
        raise Unreadable(400, f"The body did not arrive within {_BODY_TIMEOUT_S} seconds.") from None


def replaying(body: bytes, receive: Receive) -> Receive:
    """For a library that wants to read the body itself."""
    unread = [{"type": "http.request", "body": body}]

    async def receive_again() -> Message:
        return unread.pop() if unread else await receive()

    return receive_again


def json_fields(body: bytes) -> list[tuple[str, object]]:
    if not body or body.isspace():
        return []
    try:
        value = _DECODER.decode(body.decode(json.detect_encoding(body)))
    except UnicodeDecodeError:
        raise Unreadable(400, "The body is not UTF-8 text.", _EXAMPLE) from None
    except RecursionError:
        raise Unreadable(400, "The body is nested too deeply.", _EXAMPLE) from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise Unreadable(400, f"The body is not JSON: {error.msg.removesuffix(' at')} at {place}.", _EXAMPLE) from None
    if value is None:
        return []
    if not isinstance(value, _Object):
        raise Unreadable(400, "The body is JSON, but not an object.", _EXAMPLE)
    return value.pairs


def _too_large() -> Unreadable:
    return Unreadable(413, f"The body is larger than {LARGEST_BODY // 1024} KiB.", "Shorten its texts.")
