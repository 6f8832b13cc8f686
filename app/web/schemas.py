"""An operation's input as JSON Schema, flat enough for the strictest model providers."""

from collections.abc import Collection
from typing import Any

from app.contract.fields import Reader
from app.contract.inputs import Input

Schema = dict[str, Any]


def input_schema(model: type[Input], leaving_out: Collection[str] = ()) -> Schema:
    """Required fields come first, then the model's own, then those that it inherits: a model reads from the top."""
    own = model.__annotations__
    fields = sorted(model.model_fields.items(), key=lambda item: (not item[1].is_required(), item[0] not in own))
    properties: dict[str, Schema] = {}
    for name, field in fields:
        if name in leaving_out:
            continue
        reader = next(each for each in field.metadata if isinstance(each, Reader))
        properties[name] = {**reader.schema, "description": field.description}
        if not field.is_required() and isinstance(field.default, str | int):
            properties[name]["default"] = field.default
    required = [name for name in properties if model.model_fields[name].is_required()]
    return {"type": "object", "properties": properties} | ({"required": required} if required else {})


def unwrapped(docstring: str) -> str:
    """Without the line breaks that only the source's width needs."""
    return "\n\n".join(" ".join(paragraph.split()) for paragraph in docstring.split("\n\n"))
