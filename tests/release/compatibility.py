"""What would break a program that was written against an older description. Each function yields the breaks."""

_FLOORS = ("minimum", "exclusiveMinimum", "minLength", "minItems")
_CEILINGS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems")
_POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def lost_values(old, new, place=""):
    """Objects may gain keys. All else must be equal."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from lost_values(value, new[key], f"{place}.{key}") if key in new else [f"{place}.{key} is gone"]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for number, pair in enumerate(zip(old, new, strict=True)):
            yield from lost_values(*pair, f"{place}[{number}]")
    elif old != new:
        yield f"{place} was {old!r} and is {new!r}"


def signature_breaks(old, new):
    """Parameters are [name, kind, default]."""
    now = {name: (number, kind, default) for number, (name, kind, default) in enumerate(new)}
    for number, (name, kind, default) in enumerate(old):
        if kind.startswith("VAR_"):
            if kind not in [each[1] for each in new]:
                yield f"*{name} is gone"
        elif name not in now:
            yield f"{name} is gone"
        elif now[name][1] not in (kind, "POSITIONAL_OR_KEYWORD") or (kind in _POSITIONAL and now[name][0] != number):
            yield f"{name} has moved"
        elif default not in ("required", now[name][2]):
            yield f"{name} has another default"
    for name, kind, default in new:
        if default == "required" and not kind.startswith("VAR_") and name not in [each[0] for each in old]:
            yield f"{name} is new and has no default"


class Schemas:
    """Compares JSON schemas of two documents, in which their references are looked up."""

    def __init__(self, old_document, new_document):
        self._documents = old_document, new_document

    def breaks(self, old, new, place, *, is_input):
        """An input must accept all that it did. A reply must keep its fields and their types, and may name more."""
        olds, news = map(_variants, (old, new), self._documents)
        for each in olds if is_input else news:
            pairs = [(each, other) if is_input else (other, each) for other in (news if is_input else olds)]
            found = [list(self._variant_breaks(*pair, place, is_input)) for pair in pairs if _fits(*pair, is_input)]
            # A reply may have new kinds of object, such as another event's data.
            if is_input or not found:
                yield from min(found, key=len, default=[f"{place} has changed its type"])
        for each in () if is_input else olds:
            found = [list(self._variant_breaks(each, one, place, False)) for one in news if _fits(each, one, False)]
            yield from min(found, key=len, default=[])

    def _variant_breaks(self, old, new, place, is_input):
        if "enum" in new and not set(old.get("enum", ["anything"] if is_input else [])) <= set(new["enum"]):
            yield f"{place} has lost a value"
        before, after = set(old.get("required", ())), set(new.get("required", ()))
        for name in sorted(after - before if is_input else before - after):
            yield f"{place}.{name} is {'now' if is_input else 'no longer'} required"
        if is_input:
            tighter = [key for key in _FLOORS if key in new and (key not in old or new[key] > old[key])]
            tighter += [key for key in _CEILINGS if key in new and (key not in old or new[key] < old[key])]
            yield from (f"{place} has a tighter {key}" for key in tighter)
            if old.get("default") not in (None, new.get("default")):
                yield f"{place} has another default"
        for name, schema in old.get("properties", {}).items():
            if name in new.get("properties", {}):
                yield from self.breaks(schema, new["properties"][name], f"{place}.{name}", is_input=is_input)
            else:
                yield f"{place}.{name} is gone"
        for key in ("items", "additionalProperties"):
            if isinstance(old.get(key), dict) and isinstance(new.get(key), dict):
                yield from self.breaks(old[key], new[key], f"{place}[]", is_input=is_input)


def _variants(schema, document):
    """The schema as a list of alternatives, each with at most one type."""
    rest = {key: value for key, value in schema.items() if key not in ("$ref", "anyOf", "oneOf", "const")}
    if "$ref" in schema:
        target = document
        for key in schema["$ref"].split("/")[1:]:
            target = target[key]
        return _variants(target | rest, document)
    if alternatives := schema.get("anyOf") or schema.get("oneOf"):
        return [variant for each in alternatives for variant in _variants(rest | each, document)]
    if "const" in schema:
        rest["enum"] = [schema["const"]]
    if "type" not in rest and all(isinstance(value, str) for value in rest.get("enum", [None])):
        rest["type"] = "string"
    return [rest | {"type": each} for each in rest["type"]] if isinstance(rest.get("type"), list) else [rest]


def _fits(old, new, is_input):
    narrow, wide = (old.get("type"), new.get("type")) if is_input else (new.get("type"), old.get("type"))
    return wide in (None, narrow) or (narrow, wide) == ("integer", "number")


def openapi_breaks(old, new):
    schemas = Schemas(old, new)
    for path, methods in old["paths"].items():
        for method, before in methods.items():
            place = f"{method.upper()} {path}"
            if (after := new["paths"].get(path, {}).get(method)) is None:
                yield f"{place} is gone"
                continue
            if before.get("operationId") != after.get("operationId"):
                yield f"{place} has another operationId"
            if _needs_key(after, new) and not _needs_key(before, old):
                yield f"{place} now needs a key"
            yield from schemas.breaks(_parameters(before), _parameters(after), place, is_input=True)
            bodies = _bodies(after)
            for (part, media), schema in _bodies(before).items():
                if (part, media) in bodies:
                    yield from schemas.breaks(schema, bodies[part, media], f"{place} {part}", is_input=part == "body")
                else:
                    yield f"{place} {part} {media} is gone"


def _needs_key(operation, document):
    return all(operation.get("security", document.get("security")) or [{}])


def _parameters(operation):
    named = {f"{each['in']}:{each['name']}": each for each in operation.get("parameters", ())}
    return {
        "properties": {name: each["schema"] for name, each in named.items()},
        "required": [name for name, each in named.items() if each.get("required")],
    }


def _bodies(operation):
    parts = {"body": operation.get("requestBody", {}), **operation["responses"]}
    return {
        (part, media): content.get("schema", {})
        for part, described in parts.items()
        for media, content in described.get("content", {}).items()
    }


def tool_breaks(old, new):
    """Tools are by name."""
    for name, before in old.items():
        if name not in new:
            yield f"{name} is gone"
            continue
        for key in before.keys() & {"inputSchema", "outputSchema"}:
            pair = before[key], new[name].get(key, {})
            yield from Schemas(*pair).breaks(*pair, name, is_input=key == "inputSchema")
