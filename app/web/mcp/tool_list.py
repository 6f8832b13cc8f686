"""Describes the operations as MCP tools. A model reads the whole list in every turn, so it says nothing twice."""

from collections.abc import Iterable

from mcp_types import Tool, ToolAnnotations

from app.operations.operation import Operation
from app.web.schemas import Schema, input_schema, unwrapped

_KEY = {
    "type": "string",
    "description": "From join, unless your client sends a header. A practice run's key selects that run.",
}


def tool_list(operations: Iterable[Operation]) -> list[Tool]:
    described: set[tuple[str, str]] = set()
    return [
        Tool(
            name=operation.name,
            description=unwrapped(operation.description).partition("\n")[0],
            input_schema=_arguments(operation, described),
            annotations=_annotations(operation),
        )
        for operation in operations
    ]


def _arguments(operation: Operation, described: set[tuple[str, str]]) -> Schema:
    """Strict providers refuse a default, and a bound is named by the refusal of a value that passes it."""
    schema = input_schema(operation.input)
    fields = schema["properties"] | ({"key": _KEY} if operation.keyed or operation.in_run else {})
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
