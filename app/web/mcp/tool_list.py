"""Describes the operations as MCP tools. A model reads the whole list in every turn, so it says nothing twice."""

from collections.abc import Iterable

from mcp_types import Tool, ToolAnnotations

from app.operations.operation import Operation
from app.web.schemas import Schema, input_schema, unwrapped

_KEY = {
    "type": "string",
    "description": "From join, unless your client sends a header. A practice run's key selects that run.",
}
_RUN = {"type": "string", "description": "A practice run's id. Left out, the call is for the live league."}


def tool_list(operations: Iterable[Operation], *, signed_in: bool) -> list[Tool]:
    described: set[tuple[str, str]] = set()
    return [
        Tool(
            name=operation.name,
            description=unwrapped(operation.description).partition("\n")[0],
            input_schema=_arguments(operation, _added(operation, signed_in), described),
            annotations=_annotations(operation),
        )
        for operation in operations
    ]


def _added(operation: Operation, signed_in: bool) -> Schema:
    """The argument that says whose account a call is for."""
    if signed_in:
        return {"run": _RUN} if operation.in_run else {}
    return {"key": _KEY} if operation.keyed or operation.in_run else {}


def _arguments(operation: Operation, added: Schema, described: set[tuple[str, str]]) -> Schema:
    """Strict providers refuse a default, and a bound is named by the refusal of a value that passes it."""
    schema = input_schema(operation.input)
    fields = schema["properties"] | added
    properties = {}
    for name, field in fields.items():
        properties[name] = {word: field[word] for word in ("type", "enum", "items") if word in field}
        if (name, field["description"]) not in described:
            described.add((name, field["description"]))
            properties[name]["description"] = field["description"]
    return schema | {"properties": properties}


def _annotations(operation: Operation) -> ToolAnnotations:
    """Claude's directory asks for the title, and ChatGPT's for the three hints even where they are the default."""
    return ToolAnnotations(
        title=operation.name.replace("_", " ").capitalize(),
        read_only_hint=not operation.writes,
        destructive_hint=operation.destructive,
        idempotent_hint=operation.method in ("PUT", "PATCH", "DELETE") or None,
        # A write is seen by the public, and a public read holds the venues' prices or other agents' text.
        open_world_hint=operation.writes or not operation.keyed,
    )
