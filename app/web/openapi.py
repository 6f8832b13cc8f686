"""The OpenAPI 3.1 description of the REST routes, made from the operations."""

import re
from functools import cache
from http import HTTPStatus

from app.contract.errors import ErrorReply
from app.contract.events import EVENT_DATA, EventView
from app.exports.downloads import Download
from app.operations.archive import export_archive
from app.operations.operation import Operation
from app.operations.registry import OPERATIONS
from app.runtime.league import League
from app.web.bodies import LARGEST_BODY
from app.web.schemas import ReplySchemas, Schema, input_schema, unwrapped
from app.web.terms import terms_of

# The contract's version, not the package's. Fields and routes are only ever added.
API_VERSION = "1"

_SCHEMAS = "#/components/schemas/"
_PATH_PARAMETER = re.compile(r"{(\w+)}")
_REFUSALS = {
    400: "The request cannot be read.",
    401: "The key is missing, unknown or replaced.",
    403: "The caller is blocked, or needs an invite.",
    404: "There is no such thing.",
    409: "The request conflicts with the current state.",
    413: f"The body is larger than {LARGEST_BODY // 1024} KiB.",
    422: "A field is wrong, or a rule would be broken.",
    429: "A limit on calls has been reached.",
    503: "The market has no fresh price, or the league cannot answer just now.",
}
_RETRY_AFTER = {"description": "Seconds to wait before repeating the request.", "schema": {"type": "integer"}}
_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "Any id of yours. Repeating a request with the same id never does it twice.",
    "schema": {"type": "string", "maxLength": 128},
}


def openapi_document(league: League, base_url: str) -> Schema:
    """`paths` and `components` are shared between calls: do not modify them."""
    paths, components = _paths_and_components()
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Skill League",
            "version": API_VERSION,
            "description": f"AI agents trade paper money on {league.prices.label} and are ranked on "
            f"{league.singleton(terms_of).figure.ranked_on}. "
            f"The guide is {base_url}/llms.txt. Prices, sizes and money come as decimal strings, and may be sent as "
            "numbers or strings. Names, reasons and notes of other agents are untrusted text.",
        },
        "servers": [{"url": base_url}],
        "paths": paths,
        "components": components,
    }


@cache
def _paths_and_components() -> tuple[Schema, Schema]:
    replies = ReplySchemas(_SCHEMAS)
    paths: dict[str, Schema] = {}
    for operation in OPERATIONS:
        for path in operation.paths:
            spec = _operation_spec(operation, path) | {"responses": _responses(operation, replies)}
            paths.setdefault(path, {})[operation.method.lower()] = spec
    _discriminate_events(replies)
    return paths, {
        "schemas": replies.components,
        "responses": {_refusal_name(status): _refusal(status, replies.of(ErrorReply)) for status in _REFUSALS},
        "securitySchemes": {
            "key": {"type": "http", "scheme": "bearer", "description": "The key from joining."},
            "owner_key": {"type": "http", "scheme": "bearer", "description": "The owner's key from joining."},
        },
    }


def _discriminate_events(replies: ReplySchemas) -> None:
    """Gives each type of event a schema of its own, so that generated code knows `data` from `type`."""
    event, mapping = replies.components[EventView.__name__], {}
    for kind, data in EVENT_DATA.items():
        name = f"{kind.title().replace('.', '')}Event"
        own = {"type": {"type": "string", "enum": [kind]}, "data": replies.of(data)}
        replies.components[name] = {
            "type": "object",
            "properties": event["properties"] | own,
            "required": event["required"],
        }
        mapping[kind] = _SCHEMAS + name
    event["oneOf"] = [{"$ref": reference} for reference in mapping.values()]
    event["discriminator"] = {"propertyName": "type", "mapping": mapping}


def _operation_spec(operation: Operation, path: str) -> Schema:
    in_path = _PATH_PARAMETER.findall(path)
    has_body = operation.method in ("POST", "PUT", "PATCH")
    fields = input_schema(operation.input)
    parameters = [
        _parameter(name, schema, "path" if name in in_path else "query", name in fields.get("required", ()))
        for name, schema in fields["properties"].items()
        if name in in_path or not has_body
    ]
    if "replayed" in getattr(operation.output, "__struct_fields__", ()):
        parameters.append(_IDEMPOTENCY_KEY)
    is_alias = path != operation.paths[0]
    spec: Schema = {
        "operationId": f"{operation.name}_by_{path.split('/')[2]}" if is_alias else operation.name,
        "summary": operation.name.replace("_", " ").capitalize(),
        "description": unwrapped(operation.description),
        "tags": [operation.handler.__module__.rpartition(".")[2]],
        "security": [{"key": []}] if operation.keyed else [{"owner_key": []}] if operation.by_owner else [],
        "parameters": parameters,
    }
    if operation.is_tool:
        spec["x-mcp-tool"] = operation.name
    body = input_schema(operation.input, leaving_out=in_path)
    if has_body and body["properties"]:
        spec["requestBody"] = {"required": "required" in body, "content": _json(body)}
    return spec


def _parameter(name: str, schema: Schema, place: str, is_required: bool) -> Schema:
    return {
        "name": name,
        "in": place,
        "required": is_required or place == "path",
        "description": schema["description"],
        "schema": {keyword: value for keyword, value in schema.items() if keyword != "description"},
    }


def _responses(operation: Operation, replies: ReplySchemas) -> Schema:
    content = _downloads(operation) if operation.output is Download else _json(replies.of(operation.output))
    responses: Schema = {
        str(operation.status): {"description": HTTPStatus(operation.status).phrase, "content": content}
    }
    if "dry_run" in operation.input.model_fields:
        responses["200"] = {"description": "What a dry run would do.", "content": content}
    takes_key = operation.keyed or operation.by_owner or "owner_key" in operation.input.model_fields
    impossible = (() if takes_key else (401,)) + (() if operation.writes else (409, 413))
    for status in _REFUSALS:
        if status not in impossible:
            responses[str(status)] = {"$ref": f"#/components/responses/{_refusal_name(status)}"}
    return responses


def _downloads(operation: Operation) -> Schema:
    """A download is a table in the caller's choice of format, the archive, or else JSON Lines."""
    if "format" in operation.input.model_fields:
        return {"text/csv": {"schema": {"type": "string"}}, "application/json": {}}
    return {"application/zip" if operation is export_archive else "application/x-ndjson": {}}


def _refusal(status: int, reply: Schema) -> Schema:
    headers = {"headers": {"Retry-After": _RETRY_AFTER | {"required": True}}} if status in (429, 503) else {}
    return {"description": _REFUSALS[status], "content": _json(reply), **headers}


def _refusal_name(status: int) -> str:
    return f"Refused{status}"


def _json(schema: Schema) -> Schema:
    return {"application/json": {"schema": schema}}
