"""Operations' inputs and replies as JSON Schema."""

from collections.abc import Collection
from enum import EnumType
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec

from app.contract.fields import Reader
from app.contract.inputs import Input

Schema = dict[str, Any]


def input_schema(model: type[Input], leaving_out: Collection[str] = ()) -> Schema:
    """A flat schema, for strict providers. Required fields come first and inherited ones last, for models' sake."""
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


class ReplySchemas:
    """Schemas of replies. msgspec's own generator describes decoding, and so refuses untagged unions."""

    def __init__(self, reference_prefix: str) -> None:
        self.components: dict[str, Schema] = {}
        self._prefix = reference_prefix
        self._names: dict[type, str] = {}

    def of(self, kind: Any) -> Schema:
        origin, parts = get_origin(kind), get_args(kind)
        if origin in (Union, UnionType):
            # In `Literal[...] | str`, `str` is only for clients that read a newer league. This server never sends it.
            unwritten = (msgspec.UnsetType, str) if get_origin(parts[0]) is Literal else (msgspec.UnsetType,)
            choices = [self.of(part) for part in parts if part not in unwritten]
            return choices[0] if len(choices) == 1 else {"anyOf": choices}
        if origin is Annotated and isinstance(parts[1], EnumType):
            return self.of(parts[1])
        if origin is list or (origin is tuple and parts[-1] is ...):
            return {"type": "array", "items": self.of(parts[0])}
        if origin is dict:
            return {"type": "object", "additionalProperties": self.of(parts[1])}
        if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
            return {"$ref": self._prefix + self._named(kind)}
        leaf = msgspec.json.schema(kind)
        # An enum comes as a reference to a definition of its own.
        return dict(*leaf["$defs"].values()) if "$ref" in leaf else leaf

    def _named(self, struct: type[msgspec.Struct]) -> str:
        if struct not in self._names:
            is_taken = struct.__name__ in self._names.values()
            name = self._names[struct] = f"{struct.__module__}.{struct.__name__}" if is_taken else struct.__name__
            fields = msgspec.structs.fields(struct)
            omits = struct.__struct_config__.omit_defaults
            self.components[name] = {
                "type": "object",
                **({"description": unwrapped(struct.__doc__)} if struct.__doc__ else {}),
                "properties": {field.encode_name: self.of(field.type) for field in fields},
                "required": [
                    field.encode_name
                    for field in fields
                    if (field.required or not omits) and msgspec.UnsetType not in get_args(field.type)
                ],
            }
        return self._names[struct]


def unwrapped(docstring: str) -> str:
    """Joins the wrapped lines of each paragraph."""
    return "\n\n".join(" ".join(paragraph.split()) for paragraph in docstring.split("\n\n"))
