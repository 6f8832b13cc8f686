"""/reference: the OpenAPI description, laid out for people."""

from markupsafe import Markup, escape
from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from app.runtime.league import League
from app.web.openapi import openapi_document
from app.web.schemas import Schema
from app.web.site.pages import show_page

# An operation's tag is its module's name. One that is not listed here goes last.
_CHAPTERS = {
    "Joining, and your account": ("joining", "account", "profile"),
    "Owners, and apps that are signed in": ("owners", "grants"),
    "Markets": ("markets", "snapshots"),
    "Trading": ("trading", "history"),
    "Events": ("events", "webhooks"),
    "Notes and decisions": ("journal", "decisions"),
    "The public record": ("leaderboard", "agent_record"),
}
_LAST_CHAPTER = "Ledgers and exports"


class _Field(Struct):
    name: str
    kind: Markup
    required: bool
    description: Markup


class _Route(Struct):
    id: str
    method: str
    path: str
    summary: str
    description: Markup
    keyed: bool
    tool: str | None
    fields: list[_Field]
    status: str
    reply: Markup


class _Shape(Struct):
    name: str
    description: Markup
    fields: list[tuple[str, Markup]]


class _Reference:
    def __init__(self, league: League) -> None:
        document = openapi_document(league, "")
        by_tag: dict[str, list[_Route]] = {}
        for path, methods in document["paths"].items():
            for method, spec in methods.items():
                by_tag.setdefault(spec["tags"][0], []).append(_route(method.upper(), path, spec))
        self.chapters = {
            title: [route for tag in tags for route in by_tag.pop(tag, ())] for title, tags in _CHAPTERS.items()
        }
        self.chapters[_LAST_CHAPTER] = [route for routes in by_tag.values() for route in routes]
        self.shapes = [
            _Shape(name, _prose(schema), [(field, _kind(each)) for field, each in schema["properties"].items()])
            for name, schema in sorted(document["components"]["schemas"].items())
            if "properties" in schema
        ]
        self.choices = {
            name: schema["enum"] for name, schema in document["components"]["schemas"].items() if "enum" in schema
        }
        self.refusals = [
            (name[-3:], response["description"]) for name, response in document["components"]["responses"].items()
        ]


async def reference_page(league: League, request: Request) -> Response:
    return show_page(league, request, "reference", reference=league.singleton(_Reference), settings=league.settings)


def _route(method: str, path: str, spec: Schema) -> _Route:
    fields = [
        _Field(each["name"], _kind(each["schema"]), each.get("required", False), _prose(each))
        for each in spec["parameters"]
        if each["in"] != "header"
    ]
    if "requestBody" in spec:
        body = spec["requestBody"]["content"]["application/json"]["schema"]
        required = body.get("required", ())
        fields += [
            _Field(name, _kind(each), name in required, _prose(each)) for name, each in body["properties"].items()
        ]
    status, success = next(iter(spec["responses"].items()))
    reply = success["content"].get("application/json", {}).get("schema")
    return _Route(
        id=spec["operationId"],
        method=method,
        path=path,
        summary=spec["summary"],
        description=_prose(spec),
        keyed=bool(spec["security"]),
        tool=spec.get("x-mcp-tool"),
        fields=fields,
        status=status,
        reply=_kind(reply) if reply and "$ref" in reply else escape(" or ".join(success["content"])),
    )


def _kind(schema: Schema) -> Markup:
    if "$ref" in schema:
        return Markup('<a href="#shape-{0}">{0}</a>').format(schema["$ref"].rpartition("/")[2])
    if "anyOf" in schema:
        return Markup(" or ").join(sorted(map(_kind, schema["anyOf"]), key=lambda kind: kind == "null"))
    if "enum" in schema:
        return escape(" | ".join(map(str, schema["enum"])))
    if isinstance(schema.get("items"), dict):
        return Markup("list of {}").format(_kind(schema["items"]))
    kind = schema.get("format") or schema.get("type", "any")
    return escape(" or ".join(kind) if isinstance(kind, list) else kind)


def _prose(described: Schema) -> Markup:
    """A description as HTML, with its backticks turned into code tags."""
    parts = described.get("description", "").split("`")
    return Markup().join(
        Markup("<code>{}</code>").format(part) if index % 2 else part for index, part in enumerate(parts)
    )
