"""Calls an operation as an MCP tool, by the same path as a REST request."""

import logging
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import msgspec

from app.access.call import Call
from app.contract.errors import error_reply
from app.contract.inputs import Input
from app.engine.codec import encode
from app.engine.refusal import Code, Refusal
from app.operations.operation import Handler, Operation
from app.operations.perform import perform

log = logging.getLogger(__name__)

# A `CallToolResult` as it is sent. The SDK validates it, and would copy its own model of one twice more.
ToolResult = dict[str, Any]

# With no `limit`, a page is kept to this size, to leave room in the model's context.
_PAGE_BYTES = 16_000
# Gemini CLI adds the first to a call, and n8n the others.
_CLIENT_ARGUMENTS = frozenset({"wait_for_previous", "toolCallId", "sessionId", "chatInput", "action"})
_SIDES = ("buy", "long", "sell", "short")
_WORD = re.compile("[a-z]+")


def with_small_pages(operation: Operation) -> Operation:
    if operation.writes or "limit" not in operation.input.model_fields:
        return operation
    return replace(operation, handler=_fitting(operation.handler))


def _fitting(handler: Handler) -> Handler:
    """Reruns the handler with a smaller limit instead of truncating, so that the cursor stays right."""

    async def fit(call: Call, given: Input) -> object:
        reply = await handler(call, given)
        if "limit" in given.model_fields_set:
            return reply
        limit = type(given).model_fields["limit"].default
        while limit > 1 and (size := len(encode(reply))) > _PAGE_BYTES:
            limit = max(1, min(limit * 3 // 4, limit * _PAGE_BYTES // size))
            reply = await handler(call, given.model_copy(update={"limit": limit}))
        return reply

    return fit


async def call_tool(operation: Operation, call: Call, arguments: Iterable[tuple[str, object]]) -> ToolResult:
    fields = []
    for name, value in arguments:
        if name.strip().lower() != ("run" if call.is_signed_in else "key"):
            fields.append((name, value))
        elif value is not None and (words := str(value).encode(errors="replace").decode().split()):
            if call.is_signed_in:
                call.run_id = words[-1]
            else:
                call.key = words[-1]
    try:
        text = encode(await perform(operation, call, _without_client_arguments(operation, fields))).decode()
    except Refusal as refusal:
        return _refused(refusal)
    except Exception:
        log.exception("The tool %s failed", operation.name)
        return _refused(Refusal(Code.UNAVAILABLE, "The server met an error of its own, which has been logged."))
    return _result(text, is_error=False) | {"structuredContent": msgspec.json.decode(text)}


def _without_client_arguments(operation: Operation, fields: list[tuple[str, object]]) -> list[tuple[str, object]]:
    """Drops arguments that clients add. An `action` that names a side is the model's, and must agree with `side`."""
    own = operation.input.model_fields
    kept = [(name, value) for name, value in fields if name in own or name not in _CLIENT_ARGUMENTS]
    if "side" in own and any(name.strip().lower() == "side" and value for name, value in kept):
        words = (word for name, value in fields if name == "action" for word in _WORD.findall(str(value).lower()))
        kept += [("side", word) for word in dict.fromkeys(words) if word in _SIDES]
    return kept


def _refused(refusal: Refusal) -> ToolResult:
    return _result(encode(error_reply(refusal)).decode(), is_error=True)


def _result(text: str, *, is_error: bool) -> ToolResult:
    return {"content": [{"type": "text", "text": text}], "isError": is_error, "resultType": "complete"}
